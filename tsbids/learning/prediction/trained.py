"""A model trained once, to score new people."""

from dataclasses import dataclass

import numpy as np

from tsbids.learning.features import Embedding
from tsbids.learning.sample import Sample
from tsbids.learning.svm.rfe import RbfSvm
from tsbids.modalities import Modality


@dataclass(frozen=True, eq=False)
class LinearClassifier:
    weights: np.ndarray

    def decide(self, features: np.ndarray) -> np.ndarray:
        # Summed row by row, so that a person's score does not depend on who is scored with them.
        return np.array([self.contributions(person).sum() for person in features])

    def contributions(self, person: np.ndarray) -> np.ndarray:
        """How much lower the score would be with each feature at the training mean."""
        return person * self.weights

    def scaled(self, factor: float) -> LinearClassifier:
        return LinearClassifier(self.weights * factor)


@dataclass(frozen=True, eq=False)
class TrainedModel:
    embeddings: tuple[Embedding, ...]
    classifier: LinearClassifier | RbfSvm
    offsets: dict[Modality, float]
    """Added to the log-odds of anyone who has that modality."""

    def features(self, sample: Sample) -> np.ndarray:
        return np.hstack([embedding.transform(sample) for embedding in self.embeddings])

    def log_odds(self, sample: Sample, features: np.ndarray) -> np.ndarray:
        offsets = sum(offset * sample.has(modality) for modality, offset in self.offsets.items())
        return self.classifier.decide(features) + offsets

    def scaled(self, factor: float) -> TrainedModel:
        offsets = {modality: offset * factor for modality, offset in self.offsets.items()}
        return TrainedModel(self.embeddings, self.classifier.scaled(factor), offsets)
