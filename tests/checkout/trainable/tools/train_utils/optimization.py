import torch


def build_optimizer(model, settings):
    return torch.optim.SGD(model.parameters(), lr=0.1)


def build_scheduler(optimizer, *lengths):
    return torch.optim.lr_scheduler.StepLR(optimizer, 10), None
