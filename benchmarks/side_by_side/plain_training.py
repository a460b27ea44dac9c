"""Paper 1's local training as the peers' tutorials write it: a DataLoader and an eager loop."""

import csv
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import load_file

CLASSES = ["benign", "malignant"]
EPOCHS, BATCH, RATE = 5, 32, 0.001
# A whole batch through DenseNet-201 leaves a process at 2 GB, and NVFlare runs 11 of them.
_PIECE = 8


class Images(torch.utils.data.Dataset):
    def __init__(self, manifest: Path, transform):
        with manifest.open() as file:
            self.rows = list(csv.DictReader(file))
        self.transform = transform

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows[index]
        return self.transform(Image.open(row["path"]).convert("RGB")), CLASSES.index(row["label"])


class Site:
    """`name` is silo-0, silo-1... or test. Only the last layer travels, as `weight` and `bias`."""

    def __init__(self, case, name: str):
        if case.features == "cached":
            kept = load_file(Path(case.data, f"{name}.safetensors"))
            self.backbone = torch.nn.Identity()
            self.data = torch.utils.data.TensorDataset(kept["features"], kept["labels"])
        else:
            import timm  # It takes seconds, which cached features are spared.

            self.backbone = timm.create_model(case.model, pretrained=True, num_classes=0).eval()
            config = timm.data.resolve_model_data_config(self.backbone)
            self.data = Images(Path(case.data, f"{name}.csv"), timm.data.create_transform(**config))
            if case.features == "once":
                self.data = torch.utils.data.TensorDataset(*self.features())
                self.backbone = torch.nn.Identity()

    def __len__(self):
        return len(self.data)

    def batches(self, shuffle=False):
        for inputs, labels in torch.utils.data.DataLoader(self.data, BATCH, shuffle):
            with torch.no_grad():
                features = torch.cat([self.backbone(piece) for piece in inputs.split(_PIECE)])
            yield features, labels

    def features(self):
        """Those of all images, and the labels."""
        return map(torch.cat, zip(*self.batches(), strict=True))

    def train(self, head: dict) -> dict:
        weight, bias = (torch.tensor(head[name], requires_grad=True) for name in ("weight", "bias"))
        optimiser = torch.optim.Adam([weight, bias], RATE)
        for _ in range(EPOCHS):
            for features, labels in self.batches(shuffle=True):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(features @ weight.T + bias, labels).backward()
                optimiser.step()
        return {"weight": weight.detach().numpy(), "bias": bias.detach().numpy()}
