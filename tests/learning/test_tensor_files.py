import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from safetensors import safe_open

from fedsilo.tensor_files import save_tensors

TYPES = st.sampled_from(["?", "u1", "i1", "i2", "i4", "i8", "u4", "f2", "f4", "f8"])
ARRAYS = arrays(TYPES, array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.dictionaries(st.text(max_size=8), ARRAYS, max_size=5), st.text(), st.booleans())
def test_the_library_reads_what_we_write(tmp_path_factory, tensors, note, is_strided):
    path = tmp_path_factory.getbasetemp() / "written.safetensors"
    tensors = {name: value.T if is_strided else value for name, value in tensors.items()}
    save_tensors(path, tensors, {"note": note})
    with safe_open(path, "numpy") as file:
        assert file.metadata() == {"note": note}
        assert set(file.keys()) == set(tensors)
        for name, value in tensors.items():
            np.testing.assert_array_equal(file.get_tensor(name), value, strict=True)
