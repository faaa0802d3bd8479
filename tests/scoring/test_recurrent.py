import math
import sys
import types

import pytest
import safetensors.torch
import torch
from torch import nn

import psylm
from tests.scoring.tiny import assert_close

WORDS = ["The", "keys", "are", "lost", ".", "<eos>", "<unk>", "They"]


class RNNModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop, self.encoder = nn.Dropout(0.2), nn.Embedding(len(WORDS), 6)
        self.rnn, self.decoder = nn.LSTM(6, 5, 2, dropout=0.2), nn.Linear(5, len(WORDS))
        self.rnn_type, self.nhid, self.nlayers = "LSTM", 5, 2


@pytest.fixture
def lstm(tmp_path):
    torch.manual_seed(0)
    (tmp_path / "vocab.txt").write_text("\n".join(WORDS))
    return RNNModel().eval().requires_grad_(False)


@pytest.mark.parametrize("form", ["legacy module", "module", "state dict", "safetensors"])
def test_checkpoints_score_as_the_model_does(tmp_path, lstm, form):
    path = tmp_path / ("lstm.safetensors" if form == "safetensors" else "lstm.pt")
    if form == "safetensors":
        safetensors.torch.save_file(lstm.state_dict(), path)
    elif form == "state dict":
        torch.save(lstm.state_dict(), path)
    else:
        with pytest.MonkeyPatch.context() as patch:  # the class is gone again before the file is read
            patch.setitem(sys.modules, "model", types.SimpleNamespace(RNNModel=RNNModel, __file__=__file__))
            patch.setattr(RNNModel, "__module__", "model")
            torch.save(lstm, path, _use_new_zipfile_serialization=form == "module")

    ids = torch.tensor([WORDS.index(word) for word in ["<eos>", "The", "keys", ".", "<eos>", "They", "<unk>", "lost"]])
    states = lstm.rnn(lstm.encoder(ids))[0]
    bits = -lstm.decoder(states).log_softmax(-1)[range(7), ids[1:]] / math.log(2)
    texts = ["The keys. They were lost", "The keys are"]
    scored = psylm.score(texts, path)[:5]
    assert_close(scored.surprisal, [bits[0], bits[1] + bits[2], *bits[4:]], 1e-5)
    assert scored.unknown.tolist() == [False, False, False, True, False]
    assert scored.attrs["psylm"]["columns"]["surprisal"]["boundary"] is None
    result = psylm.activations(texts, path)
    assert result.units.groupby("layer").size().tolist() == [6, 5, 5]
    assert_close(result.layer(2)[:5], states[[1, 3, 5, 6, 7]], 1e-5)


@pytest.mark.parametrize("zipped", [True, False])
def test_code_in_a_checkpoint_is_not_run(tmp_path, lstm, zipped):
    class Marks:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({**lstm.state_dict(), "extra": Marks()}, tmp_path / "lstm.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(psylm.PsylmError, match="without running code"):
        psylm.score("The keys", tmp_path / "lstm.pt")
    assert not (tmp_path / "ran").exists()


def test_other_layouts_and_vocabularies_are_refused(tmp_path, lstm):
    weights = lstm.state_dict()
    cases = {
        "lacks 'decoder.bias'": {name: value for name, value in weights.items() if name != "decoder.bias"},
        "other weights: norm.weight": {**weights, "norm.weight": torch.ones(5)},
        "size mismatch": weights | {f"rnn.{name}": value for name, value in nn.GRU(6, 5, 2).state_dict().items()},
    }
    for message, saved in cases.items():
        torch.save(saved, tmp_path / "lstm.pt")
        with pytest.raises(psylm.PsylmError, match=message):
            psylm.score("The keys", tmp_path / "lstm.pt")
    torch.save(weights, tmp_path / "lstm.pt")
    (tmp_path / "vocab.txt").write_text("The keys")
    with pytest.raises(psylm.PsylmError, match="has 2 words"):
        psylm.score("The keys", tmp_path / "lstm.pt")
    with pytest.raises(psylm.PsylmError, match=r"needs .*absent\.txt"):
        psylm.score("The keys", tmp_path / "lstm.pt", vocabulary=tmp_path / "absent.txt")
