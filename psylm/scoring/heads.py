"""What is wanted of a distribution over the vocabulary, without ever holding all of it."""

from collections.abc import Collection, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from psylm.errors import PsylmError
from psylm.scoring.kernels import product, round_rows

# Tokens to a slice of the vocabulary: on a CPU, few enough that the logits stay in its cache.
CPU_SLICE, GPU_SLICE = 1024, 16384


class Head:
    """A network's output layer, applied slice by slice. Without a `layer`, the network's outputs are logits.

    With `centre`, the mean token's weights are taken from every token's. That changes no probability, and removes
    an offset in the logits (about 1,000 in Pythia) that would use up their precision.
    """

    def __init__(
        self, layer: nn.Linear | None, size: int, device: torch.device, *, prepack: bool, centre: bool = False
    ) -> None:
        self.size, self.sliced = size, layer is not None
        step = CPU_SLICE if device.type == "cpu" else GPU_SLICE
        self._edges = [*range(0, size, step), size]
        self._parts = [slice(start, start + step) for start in self._edges[:-1]]
        self._products = []
        if layer is not None:
            mean = layer.weight.mean(0) if centre else None
            for part in self._parts:
                weight = layer.weight[part] if mean is None else layer.weight[part] - mean
                self._products.append(
                    product(weight, None if layer.bias is None else layer.bias[part], prepack=prepack)
                )

    def logits(self, outputs: Tensor) -> Iterator[Tensor]:
        """Each slice of the logits in turn, in fp32 and free to be overwritten."""
        if self._products:
            rounded = round_rows(outputs)  # once, for all slices
            return (multiply(rounded)[: len(outputs)].float() for multiply in self._products)
        return (outputs[:, part].to(torch.float32, copy=True) for part in self._parts)

    def measure(
        self,
        outputs: Tensor,
        rows: np.ndarray,
        targets: np.ndarray,
        measures: Collection[str] = (),
        boundaries: np.ndarray | None = None,
        top: int = 0,
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Measure the distribution that each row of `outputs` gives.

        Args:
            outputs: The network's outputs.
            rows: For each target, the row that predicts it.
            targets: Tokens to look up.
            measures: May hold "rank" and "entropy".
            boundaries: Whether each token is a word boundary, to get the log probabilities of one and of none.
            top: The number of likeliest tokens to find.

        Returns:
            By target, `log_probability` and `rank`. By row, `entropy` (nats), `boundary`, `no_boundary`, `top_ids`
            and `top_probabilities`.
        """
        device, order = outputs.device, np.argsort(targets, kind="stable")
        cuts = np.searchsorted(targets[order], self._edges).tolist()
        row, target, place = (torch.as_tensor(values, device=device) for values in (rows[order], targets[order], order))
        if boundaries is not None:
            flags = np.pad(boundaries, (0, max(self.size - len(boundaries), 0)))[: self.size]
            kinds = torch.as_tensor(np.array([flags, ~flags]), dtype=torch.float32, device=device)

        found = torch.empty(len(order), device=device)
        peaks, masses, moments, kept, leaders = [], [], [], [], []
        for index, (part, logits) in enumerate(zip(self._parts, self.logits(outputs), strict=True)):
            if (here := slice(cuts[index], cuts[index + 1])).stop > here.start:
                found[here] = logits[row[here], target[here] - part.start]
            if "rank" in measures:
                kept.append(logits.clone())
            if top:
                values, ids = logits.topk(min(top, logits.shape[1]))
                leaders.append((values, ids + part.start))
            peaks.append(logits.amax(1, keepdim=True).clamp_(min=-1e30))
            shifted = logits.sub_(peaks[-1]).clamp_(min=-87.0)  # below this, exp takes a slow path to nearly zero
            weights = shifted.exp() if "entropy" in measures else shifted.exp_()
            masses.append(weights.sum(1)[None] if boundaries is None else kinds[:, part] @ weights.T)
            if "entropy" in measures:
                moments.append(shifted.mul_(weights).sum(1))

        # The slices are merged in double precision, since some models' logits are in the thousands.
        peak, mass = _doubles(torch.stack(peaks))[:, :, 0], _doubles(torch.stack(masses))
        highest = peak.max(0)
        scale = np.exp(peak - highest)
        total = (mass.sum(1) * scale).sum(0)
        normaliser = highest + np.log(total)
        if not np.isfinite(normaliser).all():
            raise PsylmError("The model's outputs are not finite. Use dtype='float32', and check its weights.")

        by_target = {
            "log_probability": _doubles(torch.empty_like(found).index_put_((place,), found)) - normaliser[rows]
        }
        by_row = {}
        if "rank" in measures:
            better = torch.stack([(logits[row] > found[:, None]).sum(1) for logits in kept]).sum(0)
            by_target["rank"] = _doubles(torch.empty_like(better).index_put_((place,), better)) + 1
        if boundaries is not None:
            shares = (mass * scale[:, None]).sum(0) / total
            by_row["boundary"], by_row["no_boundary"] = np.log(np.maximum(shares, np.finfo(float).tiny))
        if "entropy" in measures:
            expected = (_doubles(torch.stack(moments)) + mass.sum(1) * (peak - highest)) * scale
            by_row["entropy"] = np.log(total) - expected.sum(0) / total
        if top:
            values, ids = (torch.cat(pieces, 1) for pieces in zip(*leaders, strict=True))
            values, best = values.topk(top)
            by_row["top_ids"] = _doubles(ids.gather(1, best))
            by_row["top_probabilities"] = np.exp(_doubles(values) - normaliser[:, None])
        return by_target, by_row


def _doubles(values: Tensor) -> np.ndarray:
    return values.cpu().numpy().astype(float)
