"""Checkpoint files, and models converted from PyTorch and Keras."""

import pickle
from hashlib import sha256

import numpy as np
import pytest

import lossmap
from lossmap.arguments import build_request
from lossmap.settings import Settings
from lossmap.weights.checkpoints import read_checkpoint, write_checkpoint

TENSORS = {"0.weight": np.arange(6.0).reshape(3, 2).T, "0.bias": np.array([0.5, -1], np.float32)}
MODEL = {"kind": "network", "layers": [{"units": 2}]}
SAVERS = {
    "safetensors": lambda file: file.write(write_checkpoint(TENSORS)),
    "npz": lambda file: np.savez(file, **TENSORS),
    "compressed": lambda file: np.savez_compressed(file, **TENSORS),
}


def saved(folder, save):
    with (folder / "weights").open("wb") as file:
        save(file)
    return folder / "weights"


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_a_file_and_a_dict_are_the_same_checkpoint(save, tmp_path):
    path = saved(tmp_path, save)
    np.testing.assert_equal(read_checkpoint(path, Settings()), TENSORS)
    name = sha256(write_checkpoint(TENSORS)).hexdigest()
    model = {**MODEL, "checkpoint": path, "project": [str(path), dict(reversed(TENSORS.items())), "a" * 64]}
    request, checkpoints = build_request(model, {"directions": {"kind": "given", "checkpoints": ["b" * 64]}})
    assert request.model.project == [name, name, "a" * 64]
    assert request.checkpoint_ids() == [name, "a" * 64, "b" * 64]
    np.testing.assert_equal(checkpoints, {name: TENSORS})


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(save, tmp_path):
    path, generator = saved(tmp_path, save), np.random.default_rng(0)
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(lossmap.InputError):
            read_checkpoint(path, Settings())
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[generator.integers(len(whole))] = generator.integers(256)
        path.write_bytes(damaged)
        try:
            assert all(np.isfinite(tensor).all() for tensor in read_checkpoint(path, Settings()).values())
        except lossmap.InputError as error:
            assert str(error).startswith("checkpoint: ")


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda file: pickle.dump(TENSORS, file), "a pickle"),
        (lambda file: np.savez(file, weights=np.array([TENSORS])), "cannot be read"),
        (lambda file: np.savez(file, names=np.array(["a"])), "'names' is not a tensor of real numbers"),
        (lambda file: np.savez(file), "no tensors"),
        (lambda file: file.write(b"x,y\n1,2\n"), "neither safetensors nor npz"),
        (lambda file: np.savez_compressed(file, a=np.zeros(10**6)), "weights or more, over the limit"),
        (lambda file: np.savez(file, a=np.zeros(101)), "101 weights, over the limit"),
    ],
)
def test_refused_files(save, message, tmp_path):
    with pytest.raises(lossmap.InputError, match=message):
        read_checkpoint(saved(tmp_path, save), Settings(max_weights=100))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def keras(torch, monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    return pytest.importorskip("keras")


def outputs(model, images):
    data = {"pixels": images.reshape(len(images), -1), "y": np.zeros(len(images))}
    return lossmap.compute(data, model, grid={"alpha": [0]}).predict(data)


@pytest.mark.references
def test_files_that_torch_writes(torch, tmp_path):
    from safetensors.torch import save_file

    layer = torch.nn.Linear(3, 2).bfloat16()
    save_file(layer.state_dict(), tmp_path / "half")
    expected = {name: tensor.float().numpy() for name, tensor in layer.state_dict().items()}
    np.testing.assert_equal(read_checkpoint(tmp_path / "half", Settings()), expected)
    np.testing.assert_equal(lossmap.from_torch(layer)["checkpoint"]["0.weight"], expected["weight"])
    torch.save(layer.state_dict(), tmp_path / "model.pt")
    with pytest.raises(lossmap.InputError, match="a PyTorch pickle"):
        read_checkpoint(tmp_path / "model.pt", Settings())


@pytest.mark.references
def test_from_torch(torch):
    nn = torch.nn
    relu = nn.ReLU()
    block = nn.Sequential(nn.Linear(5, 4, bias=False), nn.Dropout(), relu)
    module = nn.Sequential(nn.Flatten(), nn.Linear(6, 5), relu, block, nn.Linear(4, 3), nn.Softmax(-1)).eval()
    images = torch.randn(7, 2, 3)
    model, expected = lossmap.from_torch(module, ["pixels"]), module(images).detach().numpy()
    nn.init.zeros_(module[1].weight)  # The model is a snapshot.
    np.testing.assert_allclose(outputs(model, images.numpy()), expected, 1e-5)


@pytest.mark.references
def test_from_torch_takes_only_a_plain_chain_for_layers(torch):
    nn = torch.nn

    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    for layers in [
        [nn.Linear(2, 2), nn.Sequential(nn.BatchNorm1d(2))],
        [Doubled(2, 2)],
        [nn.Linear(2, 2), nn.GELU("tanh")],
        [nn.Linear(2, 2), nn.Softmax(0)],
        [nn.Linear(2, 2), nn.Softmax(1), nn.Linear(2, 2)],
        [nn.Linear(2, 2), nn.ReLU(), nn.Tanh()],
        [nn.Linear(2, 2), nn.Flatten(0)],
    ]:
        assert lossmap.from_torch(nn.Sequential(*layers))["kind"] == "torch"
    assert lossmap.from_torch(nn.Sequential(nn.Linear(2, 2), nn.LogSoftmax(1)))["kind"] == "network"
    for module, message in [
        (nn.LazyLinear(2), "no weights yet"),
        (nn.ReLU(), "no parameters"),
        ({}, "no torch"),
    ]:
        with pytest.raises(lossmap.InputError, match=message):
            lossmap.from_torch(module)


@pytest.mark.references
def test_from_keras(keras):
    layers = keras.layers
    chain = [
        layers.Flatten(),
        layers.Dense(5, "gelu", bias_initializer="random_normal"),
        layers.Dropout(0.5),
        layers.Dense(4, use_bias=False),
        layers.ReLU(),
        keras.Sequential([layers.Dense(4), layers.Activation("tanh")]),
        layers.Dense(3, "softmax"),
    ]
    end = start = keras.Input((2, 3))
    for layer in chain:
        end = layer(end)
    images = np.random.default_rng(0).normal(size=(7, 2, 3))
    for model in (keras.Model(start, end), keras.Sequential([keras.Input((2, 3)), *chain])):
        expected = model.predict(images, verbose=0)
        np.testing.assert_allclose(outputs(lossmap.from_keras(model), images), expected, 1e-5)


@pytest.mark.references
def test_from_keras_refuses_by_name(keras):
    layers, start = keras.layers, keras.Input((2,))
    shared, middle = layers.Dense(2), layers.Dense(2)(start)
    for model, message in [
        (keras.Sequential([start, layers.BatchNormalization(name="bn")]), r"'bn' \(BatchNormalization\)"),
        (keras.Sequential([start, layers.Dense(2, "elu")]), "activation elu"),
        (keras.Sequential([start, layers.Dense(2), layers.ReLU(6)]), "ReLU"),
        (keras.Sequential([keras.Input((2, 2)), layers.Dense(2)]), "flat rows"),
        (keras.Sequential([layers.Dense(2)]), "no weights yet"),
        (keras.Model(start, shared(shared(start))), "not one chain"),
        (keras.Model(start, [middle, layers.Dense(2)(middle)]), "not one chain"),
        ("model.keras", "not a Keras model"),
    ]:
        with pytest.raises(lossmap.InputError, match=message):
            lossmap.from_keras(model)
    with pytest.raises(lossmap.InputError, match=r"Pass lossmap\.from_keras"):
        lossmap.compute({"y": [1]}, keras.Sequential([start, shared]))
