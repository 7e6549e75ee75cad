"""Take one run from wherever it stands to its last epoch: train, validate, save."""

import copy
import logging
import platform
import time
from dataclasses import replace
from importlib import metadata

import torch

from vidcap import __version__
from vidcap.configs.schema import Config
from vidcap.data.batches import Batches
from vidcap.data.examples import Example, FeatureReader, measure
from vidcap.errors import VidcapError, count
from vidcap.models.captioner import Captioner
from vidcap.pipeline.checkpoint import Description, Epoch, read_checkpoint, save_checkpoint
from vidcap.pipeline.complements import farthest_captions
from vidcap.pipeline.corpus import Corpus
from vidcap.pipeline.fingerprint import fingerprint
from vidcap.pipeline.inference import Predictor
from vidcap.pipeline.library import read_library
from vidcap.pipeline.logbook import Logbook
from vidcap.pipeline.runs import Run, RunRecord, best_epoch
from vidcap.pipeline.trainer import Trainer
from vidcap.pipeline.workdir import Workdir
from vidcap.text.consensus import word_rarity
from vidcap.text.metrics import score
from vidcap.text.tokens import words
from vidcap.text.vocabulary import END, Vocabulary, loop_length

log = logging.getLogger(__name__)
_FEWEST_TO_CHOOSE_BY = 10  # on fewer validation clips, CIDEr is too noisy to pick an epoch
_LIBRARIES = ("torch", "timm", "av", "numpy", "h5py", "pycocoevalcap", "transformers")


def fit(
    run: Run, config: Config, corpus: Corpus, examples: list[Example], workdir: Workdir, device: torch.device
) -> bool:
    """Returns whether there was anything to do. The caller holds the run's lock."""
    logbook = Logbook(run, config.train.tensorboard)
    last = read_checkpoint(run.last) if run.last.exists() else None
    history = list(last.description.history) if last else []
    if history:
        read_checkpoint(run.best)  # better to hear of damage now than after more training
        logbook.mend(history)
        run.mark_latest()
    if len(history) >= config.train.epochs:
        run.describe(run.record(), examples)  # the videos may have moved
        return False

    read = FeatureReader(corpus.store)
    training = [example for example in examples if example.split == "train"]
    checking, chooses = _validation_set(examples, training)
    if last:
        log.info("Resuming '%s' after epoch %d.", run.name, len(history))
        description = replace(last.description, config=config)
        trainer = Trainer(description.build(), config.train, device)
        trainer.restore(last)
    else:
        description, model = _new_model(config, training, read, workdir)
        trainer = Trainer(model, config.train, device)
    counts = trainer.model.parameter_counts()
    run.describe(
        RunRecord(config, corpus.store.recipe, fingerprint(examples), corpus.files, counts, _versions(device)), examples
    )
    log.info(
        "Training '%s' on %s: %s, %s.",
        run.name,
        device,
        count(sum(counts.values()), "parameter"),
        count(len(description.words), "word"),
    )

    farthest = None
    if config.complement == "farthest":
        farthest = farthest_captions(training, config.mtle.sentence_encoder, workdir, device)
    batches = Batches.of(training, description.vocabulary, read, config, farthest)
    if cut := sum(caption[-1] != END for clip in batches.captions for caption in clip):
        log.info("Cut %s at %d words (data.max_words).", count(cut, "caption"), config.data.max_words)
    validation = Batches.of(checking, description.vocabulary, read, config)

    for number in range(len(history) + 1, config.train.epochs + 1):
        started = time.monotonic()
        epoch: Epoch = {"epoch": number, **trainer.train_epoch(number, batches)}
        epoch |= _validate(trainer, description, validation)
        improved = not (history and chooses) or epoch["val_cider"] >= best_epoch(history)["val_cider"]
        epoch |= {"val_clips": len(checking), "best": int(improved), "seconds": round(time.monotonic() - started, 2)}
        history.append(epoch)
        # Best before last: if the process dies in between, the epoch is repeated with the same result.
        if improved:
            exported = copy.deepcopy(trainer.model)
            exported.drop_training_parts()
            save_checkpoint(run.best, description, model=exported.state_dict())
        save_checkpoint(run.last, replace(description, history=history), **trainer.state())
        run.mark_latest()
        logbook.add(history, config.train.epochs)
    return True


def _validation_set(examples: list[Example], training: list[Example]) -> tuple[list[Example], bool]:
    """The clips to score each epoch, and whether that score may choose the best epoch."""
    held_out = [example for example in examples if example.split == "val"]
    if not held_out:
        log.warning("Too few videos to hold any out: scores are on training clips, and the last epoch is kept as best.")
    elif len(held_out) < _FEWEST_TO_CHOOSE_BY:
        log.warning("With only %s, the last epoch is kept as best.", count(len(held_out), "validation clip"))
    return held_out or training[:200], len(held_out) >= _FEWEST_TO_CHOOSE_BY


def _new_model(
    config: Config, training: list[Example], read: FeatureReader, workdir: Workdir
) -> tuple[Description, Captioner]:
    clips = [[words(text) for text in clip.captions] for clip in training]
    captions = [caption for clip in clips for caption in clip]
    vocabulary = Vocabulary.build(captions, config.data.min_word_count)
    used = [{n for caption in clip for n in vocabulary.encode(caption, config.data.max_words)} for clip in clips]
    statistics = measure(map(read, training))
    description = Description(
        config=config,
        recipe=read.store.recipe,
        words=vocabulary.words,
        rarity=word_rarity(used, len(vocabulary)),
        feature_width=len(statistics.mean),
        span=min(statistics.longest, config.data.max_frames),
        no_repeat=loop_length(captions, config.search.no_repeat),
        weights_file=read_library(workdir).weights_files.get(read.store.recipe.weights),
    )
    torch.manual_seed(config.train.seed)
    try:
        model = description.build()
    except (RuntimeError, MemoryError) as error:
        raise VidcapError(f"A model of these sizes cannot be built ({error}).") from error
    model.feature_mean.copy_(torch.from_numpy(statistics.mean))
    model.feature_scale.copy_(torch.from_numpy(statistics.scale))
    return description, model


def _validate(trainer: Trainer, description: Description, validation: Batches) -> Epoch:
    clips = validation.examples
    search = description.search(description.config.search.beam)  # without samples, which take far longer
    said = Predictor(trainer.model, description, search).captions(map(validation.read, clips))
    predictions = {clip.id: sentence for clip, sentence in zip(clips, said, strict=True)}
    scores = score(predictions, {clip.id: clip.captions for clip in clips}, java=False).overall
    return {"val_decoder_loss": trainer.decoder_loss(validation)} | {
        f"val_{name}": value for name, value in scores.items() if value is not None
    }


def _versions(device: torch.device) -> dict[str, str]:
    return {
        "vidcap": __version__,
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _LIBRARIES},
        "device": torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{device}, {torch.get_num_threads()} threads",
    }
