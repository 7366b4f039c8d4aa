import pytest

from labkit.kernels.cuda_c import CudaKernel

CODE = """\
constexpr int STEP = 2;

extern "C" __global__ void short_one(int* a) { a[0] = 1; }

// Counts up.
extern "C" __global__ void __launch_bounds__(64, 2)
count(int* a,
      int n) {
    for (int i = 0; i < n; i += STEP) {
        a[i] = i;  // Not a[n].
    }
}

extern "C" __global__ void count_down(int* a) {
    printf("// hello");
}
"""


@pytest.fixture
def kernel(tmp_path):
    def make(name, code=CODE):
        (tmp_path / "k.cu").write_text(code)
        return CudaKernel(tmp_path / "k.cu", name)

    return make


def test_source_is_one_kernel_with_its_comment(kernel):
    assert kernel("count").source == CODE[CODE.index("// Counts") : CODE.rindex('\n\nextern "C"')]
    assert kernel("short_one").source == 'extern "C" __global__ void short_one(int* a) { a[0] = 1; }'


def test_a_missing_kernel_is_named(kernel):
    with pytest.raises(LookupError, match=r"k\.cu has no .* cuont"):
        _ = kernel("cuont").source


@pytest.mark.parametrize(
    ("name", "old", "new", "matters"),
    [
        ("count", "Not a[n].", "Reworded.", False),
        ("count", "i = 0; i < n", "i=0;\n i<n", False),
        ("count", "a[0] = 1", "a[0] = 2", False),
        ("count", "a[i] = i", "a[i] = n", True),
        ("count", "STEP = 2", "STEP = 3", True),
        ("count_down", "hello", "goodbye", True),
    ],
)
def test_essence_changes_only_with_what_the_kernel_runs(kernel, name, old, new, matters):
    before = kernel(name).essence
    assert (kernel(name, CODE.replace(old, new)).essence != before) == matters
