"""The typed settings, presets and limits. Here is every training setting, with its type, range and default.

Checkpoints store a whole Config. A field added later needs a default that keeps older checkpoints' behaviour.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from vidcap.configs.pretrained import SENTENCE_ENCODER

MODEL_NAMES = ("sibnet", "mtle", "vlm")  # ours; each has a section of that name
Count = Annotated[int, Meta(ge=0, le=2**31)]
Size = Annotated[int, Meta(ge=1, le=100_000)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]


@dataclass(frozen=True)
class DataConfig:
    max_frames: Size = 32  # a longer clip is thinned evenly
    max_words: Size = 40
    min_word_count: Size = 10
    max_captions: Count = 0  # train on only the first N captions of each clip; 0 is all
    split_seed: Count = 0  # apart from train.seed, so that runs with different seeds share a split
    folds: Count = 0  # cross-validate over this many folds, ignoring the files' splits
    fold: Count = 0  # which of them is the test set
    validate_from: Count = 0  # of fewer videos than this that have no splits, hold out only the test set


@dataclass(frozen=True)
class SibNetConfig:
    projection: Count = 256  # shared by the branches; 0 feeds them the raw features
    block: Literal["dense", "residual", "tconv", "gru", "bigru", "lstm", "bilstm"] = "dense"
    activation: Literal["gated", "tanh", "relu"] = "gated"
    bottleneck: bool = True
    content_depth: Size = 3
    semantic_depth: Count = 6  # 0: one branch supplies both keys and values
    content_weight: Amount = 0.4
    semantic_weight: Amount = 1.0
    joint: Size = 512
    margin: Amount = 0.1
    dropout: Share = 0.2


@dataclass(frozen=True)
class MtleConfig:
    projection: Size = 512
    bilstm: Count = 300  # units each way; 0 leaves the BiLSTM out
    complement: Literal["farthest", "random", "same", "none"] = "farthest"  # none: one decoder
    agreement_weight: Amount = 1.0
    sentence_encoder: str = SENTENCE_ENCODER


@dataclass(frozen=True)
class VlmConfig:
    rank: Annotated[int, Meta(ge=1, le=1024)] = 8  # of the adapter
    prompt: str = "Describe this image in one short sentence."
    frames: Annotated[int, Meta(ge=1, le=64)] = 1  # that share a prompt, in order


@dataclass(frozen=True)
class DecoderConfig:
    kind: Literal["lstm", "transformer"] = "lstm"
    hidden: Size = 256
    words: Size = 256
    attention: Size = 128  # the LSTM's
    layers: Annotated[int, Meta(ge=1, le=100)] = 2  # the Transformer's
    heads: Size = 4  # the Transformer's
    # The LSTM's inputs are multiplied by these. At 1, the clip drowns the word, and grammar is slow to come.
    word_gain: Amount = 1.0
    value_gain: Amount = 1.0
    neighbours: Annotated[int, Meta(ge=0, le=1000)] = 0  # also attend to the captions of this many similar clips
    tie_words: bool = True  # score the next word against the word table, in place of a matrix of its own
    dropout: Share = 0.3
    compile: bool = False  # train the LSTM's step through torch.compile


@dataclass(frozen=True)
class TrainConfig:
    epochs: Size = 5
    seed: Count = 0
    batch_clips: Size = 32
    captions_per_clip: Size = 5  # in one batch; they share a single pass through the encoder
    min_epoch_steps: Count = 60  # a small data set is repeated within an epoch to reach this
    feature_dropout: Share = 0.6
    frame_dropout: Share = 0.0  # leave out each frame with this chance, but keep one
    label_smoothing: Share = 0.0
    average: Share = 0.0  # export a running mean of the weights, in which each step keeps this share; 0 is off
    optimizer: Literal["adam", "adadelta"] = "adam"
    encoder_rate: Amount = 1e-3
    decoder_rate: Amount = 2e-3
    schedule: Literal["cosine", "step", "constant"] = "cosine"
    cut_after: Count = 10  # the step schedule cuts both rates to a fifth after this epoch
    clip_norm: Amount = 2.0
    critical_from: Count = 0  # from this epoch on, train on CIDEr-D itself; 0 is never
    critical_samples: Annotated[int, Meta(ge=2, le=1000)] = 5  # for each clip
    critical_rate: Amount = 1e-4
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # auto is bfloat16 on a GPU that has it
    tensorboard: bool = False


@dataclass(frozen=True)
class SearchConfig:
    beam: Annotated[int, Meta(ge=1, le=1000)] = 5
    length_power: Annotated[float, Meta(ge=0, le=5)] = 1.0  # a sentence scores log p / length ** this
    no_repeat: Count = 3  # no run of this many words comes twice, and no word follows itself; 0 is off
    samples: Annotated[int, Meta(ge=0, le=1000)] = 64  # say what agrees most with this many; 0 is the beam alone
    temperature: Annotated[float, Meta(ge=0.01, le=10)] = 0.7  # of those samples
    jury: Annotated[int, Meta(ge=0, le=1000)] = 0  # judge the samples by this many similar training clips' captions
    views: Size = 8  # a clip longer than any in training is read as up to this many interleaved clips
    ridge: Amount = 0.0  # weigh the jury by kernel ridge regression with this penalty; 0 weighs it by likeness alone
    match: Amount = 0.0  # add this times a sample's cosine with the clip, in the joint space, to the jury's score


@dataclass(frozen=True)
class Config:
    model: str = "sibnet"  # one of ours, or a plug-in's
    ensemble: Annotated[int, Meta(ge=1, le=100)] = 1  # train this many such models, which choose each word together
    data: DataConfig = DataConfig()
    sibnet: SibNetConfig = SibNetConfig()
    mtle: MtleConfig = MtleConfig()
    decoder: DecoderConfig = DecoderConfig()
    train: TrainConfig = TrainConfig()
    search: SearchConfig = SearchConfig()
    plugin: dict[str, Any] = field(default_factory=dict, hash=False)  # its own settings, which users call <model>.*
    vlm: VlmConfig = VlmConfig()

    @property
    def complement(self) -> str:
        """Which second caption a batch must carry for each of its captions."""
        return self.mtle.complement if self.model == "mtle" else "none"
