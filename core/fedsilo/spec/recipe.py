"""How a job trains: its model, its strategy, and what a silo does in a round."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from fedsilo.spec.architectures import architectures
from fedsilo.spec.base import Name, Typed, suggest
from fedsilo.spec.semi_supervised import SEMI_SUPERVISED, SelfTraining, SemiSupervised

STRATEGIES = ("closed-form", "fedsgd", "fedavg", "fedprox", "fedadam", "scaffold", *SEMI_SUPERVISED)

# For a field whose default depends on the rest of the job, so that Kubernetes leaves it unset.
DEPENDS: dict[str, Any] = {"default": None}

Augmentation = Literal["flips", "shift", "colour", "stain"]


class Model(Typed):
    name: str = Field(max_length=100)
    """A timm architecture, with or without a weights tag: densenet201, resnet50.a1_in1k."""

    train: Literal["head", "lastBlocks", "all"] = Field("head", json_schema_extra=DEPENDS)
    """Train only the last layer, on features that are computed once, or that layer and the last
    blocks, or the whole model. By default head, and all with unlabelled images."""

    last_blocks: int = Field(default=2, ge=1, le=1000)
    """How many blocks lastBlocks trains, as timm groups the model's layers."""

    batch_norm: Literal["shared", "frozen", "local"] = Field("shared", json_schema_extra=DEPENDS)
    """In the trained part. shared: statistics are averaged. frozen: they stay as they start.
    local: each silo keeps its own layers, and the released model has their mean. The default
    depends on the strategy."""

    dropout: float = Field(default=0, ge=0, lt=1)
    """The chance that training drops an input of the last layer. Not for train: head."""

    image_size: int | None = Field(default=None, ge=32, le=1024)
    """The side of the square that images are resized to. By default, the weights' own."""

    weights: Literal["pretrained", "relayed", "random"] = "pretrained"
    """Where training starts. pretrained: each silo loads its own copy of timm's weights.
    relayed: the aggregator sends its copy, for hospitals with no route to a model hub.
    random: the aggregator sends untrained weights."""

    start_from: Name | None = None
    """Start from the model of this earlier job instead. It must have the same architecture and
    classes. The aggregator sends it to the silos, and it is scored beside the new model."""

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        # timm would also take "hf-hub:..." and "local-dir:...": a job must not choose a source.
        architecture, dot, tag = name.partition(".")
        if architecture not in architectures():
            fix = suggest(architecture, architectures()) or "See timm.list_models()."
            raise ValueError(f"timm has no model {architecture!r}. {fix}")
        if dot and not tag.replace("_", "").replace("-", "").isalnum():
            raise ValueError(f"{tag!r} is not a weights tag. Write {architecture} for the default.")
        return name


class Strategy(Typed):
    name: str = Field("fedavg", max_length=100, json_schema_extra=DEPENDS)
    """closed-form, fedsgd, fedavg, fedprox, fedadam or scaffold. With unlabelled images:
    semi-supervised, self-training, fedirm or imfed-semi. A name
    with a dot, such as mylab.median, is one that the hospitals have installed. By default fedsgd
    with privacy, else fedavg if the job sets rounds, localEpochs or learningRate, else closed-form
    for train: head, else fedsgd."""

    closed_form_start: bool = False
    """Spend the first round on the closed-form last layer, and train on from there."""

    shrinkage: float | None = Field(default=None, ge=0.001, le=0.99)
    """For the closed form: how far the features' covariance is pulled towards a sphere. By
    default, the further the fewer images there are for each feature."""

    proximity: float = Field(default=0.01, ge=0, le=1000)
    """For fedprox: the weight, mu, of the pull towards the shared model."""

    server_learning_rate: float = Field(default=0.01, gt=0, le=10, json_schema_extra=DEPENDS)
    """For fedadam: the rate of the Adam step that silos take on the mean change. The default
    depends on model.train."""

    semi_supervised: SemiSupervised = SemiSupervised()
    """For semi-supervised: its method, and the parts of the paper's."""

    self_training: SelfTraining = SelfTraining()
    """For self-training."""

    options: dict[Annotated[str, Field(max_length=63)], float] = Field(default={}, max_length=32)
    """Numbers for a strategy that the hospitals have installed."""

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        owner, dot, rest = name.partition(".")
        is_installed = dot and all(word.replace("-", "_").isidentifier() for word in (owner, rest))
        if name not in STRATEGIES and not is_installed:
            fix = suggest(name, STRATEGIES) or f"The strategies are {', '.join(STRATEGIES)}."
            raise ValueError(f"there is no strategy {name!r}. {fix}")
        return name


class Training(Typed):
    local_epochs: float = Field(default=1, ge=0.0001, le=1000, json_schema_extra=DEPENDS)
    """Passes over its own images that each silo makes in a round. It may be a fraction. The
    default depends on the strategy."""

    batch_size: int = Field(default=32, ge=2, le=4096)
    """Images that go through the model together. Except in fedsgd, each batch is one step."""

    optimiser: Literal["adam", "sgd"] = Field("adam", json_schema_extra=DEPENDS)
    """Of a silo's own steps. The default depends on the strategy."""

    adam_beta2: float = Field(default=0.999, ge=0.5, lt=1)
    """How slowly Adam forgets its second moment, in a silo's own steps."""

    learning_rate: float = Field(default=0.001, gt=0, le=10, json_schema_extra=DEPENDS)
    """The highest rate of the schedule. The default depends on the strategy."""

    last_layer_factor: float = Field(default=1, gt=0, le=1000, json_schema_extra=DEPENDS)
    """How many times faster than the rest the last layer learns. The default depends on the
    strategy."""

    schedule: Literal["constant", "cosine"] = Field("constant", json_schema_extra=DEPENDS)
    """cosine rises for a tenth of the rounds, then falls to nothing. The default depends on the
    strategy."""

    weight_decay: float = Field(default=0, ge=0, le=10, json_schema_extra=DEPENDS)
    """Of matrices and kernels, apart from the gradient with adam. The default depends on the
    strategy."""

    class_balance: bool = True
    """Make every class count alike, however rare. The model's probabilities then assume that the
    classes are equally common."""

    oversampling: float = Field(default=0, ge=0, le=1, json_schema_extra=DEPENDS)
    """With classBalance, an image is drawn in proportion to its class's size to the power of
    minus this. By default 0.5, and 0 for train: head or with privacy."""

    augment: list[Augmentation] = Field(default=[], max_length=4, json_schema_extra=DEPENDS)
    """Random changes to training images. flips includes right-angle turns, and stain is for H&E
    slides. By default flips, shift and colour. Not for train: head."""

    views: int = Field(default=1, ge=1, le=8)
    """For a frozen backbone: how many of an image's 8 turns and flips get features."""

    seed: int = Field(default=0, ge=0, le=2**31 - 1)
    """Fixes splits, the order of images and random starting weights. Keys never come from it."""
