import pytest

from pcdet_env.builder.jobs import affordable_jobs, job_count

GB = 10**9
V2, V1 = "0::/job/step", "4:memory:/job\n3:cpu,cpuacct:/job\n1:name=systemd:/"


@pytest.mark.parametrize(
    ("cores", "free_gb", "groups", "files", "jobs"),
    [
        (64, 500, "", {}, 64),
        (64, 21, "", {}, 8),
        (8, 1, "", {}, 1),
        (64, 500, V2, {"job/step/cpu.max": "max 100000", "job/step/memory.max": "max"}, 64),
        (64, 500, V2, {"job/cpu.max": "400000 100000"}, 4),
        (64, 500, V2, {"job/step/cpu.max": "20000 100000"}, 1),
        (64, 500, V2, {"job/memory.max": 16 * GB, "job/memory.stat": f"anon {6 * GB}\nfile {9 * GB}"}, 4),
        (64, 500, V2, {"memory.high": 5 * GB}, 2),  # a container sees its own group as the root
        (64, 500, V1, {"cpu,cpuacct/job/cpu.cfs_quota_us": -1, "memory/memory.limit_in_bytes": 2**63}, 64),
        (64, 500, V1, {"cpu,cpuacct/job/cpu.cfs_quota_us": 150, "cpu,cpuacct/job/cpu.cfs_period_us": 50}, 3),
        (64, 500, V1, {"memory/job/memory.limit_in_bytes": 8 * GB}, 3),
    ],
)
def test_jobs_follow_cores_memory_and_cgroups(tmp_path, cores, free_gb, groups, files, jobs):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files |= {
        "proc/self/cgroup": groups,
        "proc/meminfo": f"MemFree: 1 kB\nMemAvailable: {free_gb * GB // 1024} kB",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert affordable_jobs(cores, tmp_path) == jobs


def test_max_jobs_overrides(monkeypatch):
    monkeypatch.setenv("MAX_JOBS", " 999 ")
    assert job_count() == 999
