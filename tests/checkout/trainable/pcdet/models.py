import os
import signal

import torch


class Detector(torch.nn.Module):
    def __init__(self, config, dataset):
        super().__init__()
        self.config, self.dataset = config, dataset
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Dropout(0.5))

    def forward(self, batch):
        centres = self.layers(batch["points"]).mean(1)
        if not self.training:
            return [{"pred_boxes": centres, "pred_scores": centres[:, 0].sigmoid()}], {}
        error = (centres - batch["gt_boxes"][:, 0, :3]).square().mean()
        return error * self.config.WEIGHT, {"error": error.item()}, {}


def build_network(config, classes, dataset):
    if "CRASH" in config:
        os.kill(os.getpid(), signal.SIGKILL)
    if "URL" in config:
        torch.hub.download_url_to_file(config.URL, "weights.pth")
    return Detector(config, dataset).cuda()


def load_data_to_gpu(batch):
    batch.update({key: torch.from_numpy(value).cuda() for key, value in batch.items()})


def model_fn_decorator():
    def step(model, batch):
        load_data_to_gpu(batch)
        return model(batch)

    return step
