from av2.utils.io import read_feather


class Argo2Dataset:
    def __init__(self, split):
        self.split = split

    def evaluate(self):
        return read_feather(self.split)
