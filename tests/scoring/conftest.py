import pytest

from tests.scoring import tiny


@pytest.fixture(scope="session")
def network():
    return tiny.network()


@pytest.fixture(scope="session")
def folder(tmp_path_factory, network):
    """A tiny GPT-2 with its tokenizer, saved as Hugging Face saves one."""
    return tiny.save(tmp_path_factory.mktemp("models") / "tiny-gpt2", network, tiny.tokenizer())
