"""The speaker models in 8 bits."""

from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from speakrs_py._base.cache import code_digest, derived, sha256
from speakrs_py._base.parallel import in_parallel
from speakrs_py.models import campplus, resnet
from speakrs_py.models.network import Graphs
from speakrs_py.models.quantization import speech
from speakrs_py.models.quantization.calibration import quantize, survey_graph
from speakrs_py.models.quantization.integers import Int8Stack, stack_graph
from speakrs_py.models.segmentation import LOCAL_SPEAKERS
from speakrs_py.models.speaker import SpeakerModel

if TYPE_CHECKING:  # a warm start needs neither onnx nor ONNX Runtime
    from speakrs_py.models.graph import Graph
    from speakrs_py.models.runtime import Sessions


class Int8Weights(NamedTuple):
    stack: Int8Stack
    floats: Any  # the model's own, for the layers that follow


class Int8Model(ABC):
    """A `Network`, calibrated when first needed. `gate.admitted` gives one that may be used."""

    graphs: ClassVar[Graphs] = {}

    def __init__(self, model: SpeakerModel) -> None:
        self.model = model

    @staticmethod
    @abstractmethod
    def original(g: "Graph", weights: Any) -> str:
        """The graph of the model's that it replaces."""

    @staticmethod
    @abstractmethod
    def survey(g: "Graph", weights: Any) -> str:
        """`survey_graph`, for the model."""

    @staticmethod
    @abstractmethod
    def portable(g: "Graph", weights: Int8Weights, native: bool = False) -> str:
        """`original` in 8 bits. It gives the same integers on every machine."""

    @classmethod
    def native(cls, g: "Graph", weights: Int8Weights) -> str:
        return cls.portable(g, weights, native=True)

    def embedding(self, sessions: "Sessions", output: np.ndarray) -> np.ndarray:
        """[size], from what its graphs give for one clip."""
        return output[0]

    @cached_property
    def weights(self) -> Int8Weights:
        survey = np.frombuffer(self._surveyed, np.float32).reshape(2, -1)
        return Int8Weights(quantize(self.model.weights, survey), self.model.weights)

    @cached_property
    def digest(self) -> str:
        return sha256(self.model.digest, self._surveyed)

    @cached_property
    def _surveyed(self) -> bytes:
        def survey() -> bytes:
            from speakrs_py.models.runtime import Sessions

            sessions = Sessions(threads=1)
            clips = speech.clip_features(sessions, self.model.features, speech.CALIBRATION)
            run = partial(sessions.run, self.model, self.survey)
            sizes, means = np.stack(in_parallel(run, clips), axis=1)
            return np.stack([sizes.max(axis=0), means.mean(axis=0)]).tobytes()

        return derived(f"survey {code_digest()} {self.model.digest}", survey)


class Int8Resnet(Int8Model):
    """The whole trunk."""

    original = staticmethod(resnet.trunk)

    @staticmethod
    def survey(g: "Graph", weights: resnet.ResnetWeights) -> str:
        return survey_graph(g, weights, halving=(2, 2))

    @staticmethod
    def portable(g: "Graph", weights: Int8Weights, native: bool = False) -> str:
        x = stack_graph(g, weights.stack, halving=(2, 2), native=native)
        return g("Transpose", x, perm=[0, 3, 2, 1])

    graphs: ClassVar[Graphs] = {resnet.TRUNK: portable}

    def embedding(self, sessions: "Sessions", output: np.ndarray) -> np.ndarray:
        masks = np.ones((1, LOCAL_SPEAKERS, output.shape[1]))
        return sessions.run(self.model, resnet.pool, output, masks)[0, 0]


class Int8Campplus(Int8Model):
    """The residual blocks of its 2-D head."""

    original = staticmethod(campplus.whole)

    @staticmethod
    def survey(g: "Graph", weights: campplus.CampplusWeights) -> str:
        return survey_graph(g, weights, halving=(2, 1))

    @staticmethod
    def portable(g: "Graph", weights: Int8Weights, native: bool = False) -> str:
        x = stack_graph(g, weights.stack, halving=(2, 1), native=native)
        x = g("Relu", g.conv(x, weights.floats.halving, strides=(2, 1)))
        return campplus.body(g, x, weights.floats)


IN_8_BITS: dict[type[SpeakerModel], type[Int8Model]] = {
    resnet.Resnet34: Int8Resnet,
    campplus.Campplus: Int8Campplus,
}
