"""Weights stay in their files, and saving never loses them."""

import gc
import os
import shutil
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from xdsl.utils.exceptions import ParseError

from support.onnx_runs import apply, parse_mlir, read
from xdsl_nn.dialects.diagnostics import InputDiagnostic, OutputDiagnostic
from xdsl_nn.targets.mlir import mlir_text, write_mlir
from xdsl_nn.targets.onnx import to_model_proto, writer
from xdsl_nn.targets.onnx.writer import write_model

WEIGHTS = {"a": np.arange(1000, dtype=np.float32), "b": -np.arange(1000, dtype=np.float32)}


def make_model(weights=WEIGHTS):
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    output = helper.make_tensor_value_info("y", 1, [None])
    node = helper.make_node("Sum", list(weights), ["y"])
    return helper.make_model(helper.make_graph([node], "g", [], [output], tensors))


def saved(path, external=True, weights=WEIGHTS):
    location = f"{path.name}.data"
    onnx.save(make_model(weights), path, save_as_external_data=external, location=location)
    return path


def assert_intact(model):
    model = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    found = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    np.testing.assert_equal(found, WEIGHTS)


def with_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(e for e in model.graph.initializer[0].external_data if e.key == key).value = value
    path.write_bytes(model.SerializeToString())
    return path


@pytest.fixture(params=[True, False], ids=["external", "inside"])
def source(request, tmp_path):
    return saved(tmp_path / "m.onnx", request.param)


def test_saving_over_the_input_twice(source):
    files = sorted(source.parent.iterdir())
    module = read(source)
    for _ in range(2):
        write_model(module, source)
        assert_intact(source)
    assert sorted(source.parent.iterdir()) == files


def test_weights_outlive_their_files(source):
    module = read(source)
    shutil.rmtree(source.parent)
    assert_intact(to_model_proto(module))


def test_a_file_changed_in_place_is_noticed(source):
    module = read(source)
    for file in source.parent.iterdir():
        file.write_bytes(bytes(file.stat().st_size + 1))
    with pytest.raises(InputDiagnostic, match="has changed"):
        write_model(module, source.with_name("out.onnx"))
    assert not list(source.parent.glob("*out*")) and not list(source.parent.glob(".*"))


def test_the_data_of_another_model_is_not_replaced(tmp_path):
    renamed = saved(tmp_path / "m.onnx").rename(tmp_path / "old.onnx")
    write_model(read(renamed), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx.1.data").exists()
    assert_intact(renamed)
    assert_intact(tmp_path / "m.onnx")


@pytest.mark.parametrize("renames", range(5))
def test_a_save_that_is_killed_leaves_a_whole_model(tmp_path, renames):
    path, replace, left = saved(tmp_path / "m.onnx"), os.replace, [renames]
    other = {"b": np.ones(3000, np.float32), "a": np.zeros(3000, np.float32)}
    module = read(make_model(other))

    def killed(draft, target):
        if not left[0]:
            os._exit(0)
        left[0] -= 1
        replace(draft, target)

    if not (child := os.fork()):
        try:
            os.replace = killed
            write_model(module, path, external_data=True)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    found = {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    np.testing.assert_equal(found, WEIGHTS if renames < 2 else other)


def test_a_data_file_that_a_copy_shares_is_left_alone(tmp_path):
    path = saved(tmp_path / "m.onnx")
    copy, data = shutil.copy(path, tmp_path / "m.onnx.bak"), tmp_path / "m.onnx.data"
    before = data.stat()
    write_model(read(path), path)
    assert os.path.samestat(before, data.stat())
    assert_intact(path)
    assert_intact(onnx.load(copy, "protobuf"))


def test_sizes_that_a_runtime_reads_on_loading_stay_inside(tmp_path):
    weights = {"sizes": np.ones(200, np.int64), "w": np.ones(400, np.float32)}
    write_model(read(saved(tmp_path / "m.onnx", True, weights)), tmp_path / "out.onnx")
    stored = onnx.load(tmp_path / "out.onnx", load_external_data=False).graph.initializer
    assert {tensor.name for tensor in stored if tensor.data_location} == {"w"}


def test_a_model_too_large_for_protobuf_gets_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_MOST_BYTES", 5000)
    module = read(make_model())
    write_model(module, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size < 500
    assert_intact(tmp_path / "out.onnx")
    with pytest.raises(OutputDiagnostic, match="over 2 GB"):
        to_model_proto(module)


@pytest.mark.parametrize("external", [True, False])
def test_weights_pass_through_little_memory(tmp_path, external):
    path = saved(tmp_path / "m.onnx", external, {"w": np.ones(8 << 20, np.float32)})
    apply(read(make_model()), "lift-constants")  # Imports are not to be counted.
    tracemalloc.start()
    write_model(apply(read(path), "lift-constants"), tmp_path / "out.onnx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 << 20
    assert numpy_helper.to_array(onnx.load(tmp_path / "out.onnx").graph.initializer[0]).all()


def test_locations_outside_the_folder(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "private").write_bytes(bytes(8000))
    (tmp_path / "models" / "link").symlink_to(tmp_path / "private")
    path = saved(tmp_path / "models" / "m.onnx")
    for location in ("../private", "x/../../private", str(tmp_path / "private"), "link"):
        with pytest.raises(InputDiagnostic, match="outside the model's folder"):
            read(with_entry(path, "location", location))


def test_a_download_cache_of_links(tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    saved(tmp_path / "blobs" / "m.onnx")
    for name in ("m.onnx", "m.onnx.data"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    assert_intact(to_model_proto(read(tmp_path / "snapshot" / "m.onnx")))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "gone", "'gone' is missing"),
        ("location", "", "not the name of a data file"),
        ("offset", "7000", "too short"),
        ("offset", "-1", "not a number of bytes"),
        ("length", "8", "takes 4000 bytes, but there are 8"),
    ],
)
def test_bad_references(tmp_path, key, value, message):
    with pytest.raises(InputDiagnostic, match=message):
        read(with_entry(saved(tmp_path / "m.onnx"), key, value))


def test_a_data_file_that_is_a_git_lfs_pointer(tmp_path):
    path = saved(tmp_path / "m.onnx")
    (tmp_path / "m.onnx.data").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputDiagnostic, match=r"m\.onnx\.data: error: .*Git LFS pointer"):
        read(path)


def load_mlir(path):
    return parse_mlir(path.read_text(), str(path))


def test_mlir_files_depend_only_on_their_side_file(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out") / "first"
    folder.mkdir()
    write_mlir(read(source), folder / "größe.mlir")
    shutil.rmtree(source.parent)
    path = folder.rename(folder.with_name("moved")) / "größe.mlir"
    text = path.read_text()
    write_mlir(load_mlir(path), path)
    assert path.read_text() == text and len(text) < 2000
    assert_intact(to_model_proto(load_mlir(path)))


def test_the_wrong_side_file_is_noticed(tmp_path):
    write_mlir(read(make_model()), tmp_path / "a.mlir")
    write_mlir(read(make_model({k: v + 1 for k, v in WEIGHTS.items()})), tmp_path / "b.mlir")
    os.replace(tmp_path / "b.mlir.data", tmp_path / "a.mlir.data")
    with pytest.raises(ParseError, match="not the file that these weights were printed from"):
        load_mlir(tmp_path / "a.mlir")


def test_printed_references_hold_until_the_source_changes(source):
    text = mlir_text(read(source))
    assert len(text) < 2500
    assert_intact(to_model_proto(parse_mlir(text)))
    write_model(read(source), source)
    with pytest.raises(ParseError, match="not the file"):
        parse_mlir(text)


def test_mlir_text_cannot_name_any_file_it_likes(tmp_path):
    (tmp_path / "notes").write_text("private words")
    for location in ("notes", tmp_path / "notes"):
        for stamp in ("", "0" * 16):
            weight = f'#nn.weight<u8[4] = file(["{location}", 0, 4, "{stamp}"])>'
            with pytest.raises(ParseError, match="not the file"):
                parse_mlir(f"%w = nn.constant {weight} : !nn.tensor", str(tmp_path / "m.mlir"))


def test_weights_in_memory_can_be_left_out():
    text = mlir_text(read(make_model()), elide=True)
    assert len(text) < 2000
    with pytest.raises(ParseError, match="was left out"):
        parse_mlir(text)


def test_files_are_closed_with_their_modules(source):
    def count_open():
        gc.collect()
        return len(os.listdir("/dev/fd"))

    before = count_open()
    for _ in range(3):
        read(source)
    assert count_open() <= before
