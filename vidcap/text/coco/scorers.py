"""pycocoevalcap's Python scorers, one by one. Its COCOEvalCap would download SPICE."""

from collections.abc import Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

Scored = tuple[float, list[float]]  # over the corpus, and for each clip


def overlap_scores(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, Scored]:
    """BLEU-1..4, ROUGE-L and CIDEr-D of tokenized sentences, on pycocoevalcap's own scale."""
    said = {number: [sentence] for number, sentence in enumerate(predictions)}
    truth = {number: list(sentences) for number, sentences in enumerate(references)}
    bleu = zip(*Bleu(4).compute_score(truth, said, verbose=0), strict=True)
    scores = {f"bleu{n}": pair for n, pair in enumerate(bleu, 1)}
    scores["rouge_l"] = Rouge().compute_score(truth, said)
    scores["cider"] = Cider().compute_score(truth, said)
    return {name: (float(whole), [float(one) for one in each]) for name, (whole, each) in scores.items()}


def bleu_counts(prediction: str, references: Sequence[str]) -> list[float]:
    """Its length and the closest reference's, then how many 1- to 4-grams it has, and how many of them are right."""
    counts = cook_test(prediction, cook_refs(references), eff="closest")
    return [counts["testlen"], counts["reflen"], *counts["guess"], *counts["correct"]]
