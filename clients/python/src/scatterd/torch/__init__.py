"""PyTorch operators with gradients: torch_scatter's functions, message passing and embeddings."""

from importlib import import_module
from importlib.util import find_spec

if not find_spec("torch") or import_module("torch").__version__ < (2, 4):
    raise ImportError("scatterd.torch needs PyTorch 2.4 or later: pip install 'torch>=2.4'")

from scatterd.torch import composite, utils
from scatterd.torch._distributed import DistributedDataParallel
from scatterd.torch._embedding import Embedding, EmbeddingBag, EmbeddingBagCollection
from scatterd.torch._graph import propagate
from scatterd.torch._optimizers import Adagrad, Adam, Sgd
from scatterd.torch._scatter import (
    scatter,
    scatter_add,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_mul,
    scatter_sum,
)
from scatterd.torch._segment import (
    gather_coo,
    gather_csr,
    segment_add_coo,
    segment_add_csr,
    segment_coo,
    segment_csr,
    segment_max_coo,
    segment_max_csr,
    segment_mean_coo,
    segment_mean_csr,
    segment_min_coo,
    segment_min_csr,
    segment_sum_coo,
    segment_sum_csr,
)
from scatterd.torch._weight import dense_parameters
from scatterd.torch.composite import (
    scatter_log_softmax,
    scatter_logsumexp,
    scatter_softmax,
    scatter_std,
)

__all__ = [
    "Adagrad",
    "Adam",
    "DistributedDataParallel",
    "Embedding",
    "EmbeddingBag",
    "EmbeddingBagCollection",
    "Sgd",
    "composite",
    "dense_parameters",
    "gather_coo",
    "gather_csr",
    "propagate",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
    "utils",
]
