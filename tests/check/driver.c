/* Stands in for libcuda and NVML. CARDS lists "major minor total-GiB free-GiB;" for each visible card,
   and CUDA_INIT is what cuInit returns. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct card { int major, minor; double total, free; } cards[8];
static int count;

int cuInit(unsigned flags) {
    const char *text = getenv("CARDS"), *code = getenv("CUDA_INIT");
    int length;
    for (count = 0;; ++count, text += length) {
        struct card *card = cards + count;
        if (sscanf(text, "%d %d %lf %lf;%n", &card->major, &card->minor, &card->total, &card->free, &length) < 4)
            return code ? atoi(code) : count ? 0 : 100;
    }
}
int cuGetErrorString(int code, const char **text) {
    *text = code == 2 ? "out of memory" : code == 100 ? "no CUDA-capable device is detected" : "unknown error";
    return 0;
}
int cuDeviceGetCount(int *result) { *result = count; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "card %d", device); return 0; }
int cuDeviceGetPCIBusId(char *id, int size, int device) { snprintf(id, size, "%d", device); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? cards[device].major : cards[device].minor;
    return 0;
}

int nvmlInit_v2(void) { return cuInit(0); }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, struct card **card) { *card = cards + atoi(id); return 0; }
int nvmlDeviceGetMigMode(struct card *card, unsigned *current, unsigned *pending) { return 3; }
int nvmlDeviceGetMemoryInfo(struct card *card, unsigned long long *memory) {
    memory[0] = card->total * (1 << 30);
    memory[1] = card->free * (1 << 30);
    return card->total ? 0 : 4;
}
