// A stand-in for cuBLAS, with its rules: column-major, pitches checked, the sum scaled and not its terms,
// and nothing read that a zero multiplies. MOCK_CUBLAS_MAJOR is its version.
#include <cstdlib>
#include <functional>

bool mock_is_matrix(const void *data, long rows, long columns, long pitch, long size);
int mock_enqueue(const char *function, void *stream, std::function<bool()> work);

enum { NOT_INITIALIZED = 1, INVALID_VALUE = 7, EXECUTION_FAILED = 13 };
struct Handle { void *stream; };

template <typename T>
static int gemm(Handle *handle, int turn_a, int turn_b, int m, int n, int k, T alpha, const T *a, long lda,
                const T *b, long ldb, T beta, T *c, long ldc) {
    int a_rows = turn_a ? k : m, b_rows = turn_b ? n : k;
    if ((m | n | k) < 0 || lda < std::max(1, a_rows) || ldb < std::max(1, b_rows) || ldc < std::max(1, m)) return INVALID_VALUE;
    return mock_enqueue("gemm", handle->stream, [=] {
        if (!mock_is_matrix(a, a_rows, turn_a ? m : k, lda, sizeof(T)) || !mock_is_matrix(b, b_rows, turn_b ? k : n, ldb, sizeof(T))
            || !mock_is_matrix(c, m, n, ldc, sizeof(T)))
            return false;
        for (long j = 0; j < n; j++)
            for (long i = 0; i < m; i++) {
                double sum = 0;
                for (long p = 0; alpha != 0 && p < k; p++)
                    sum += a[turn_a ? p + i * lda : i + p * lda] * b[turn_b ? j + p * ldb : p + j * ldb];
                c[i + j * ldc] = alpha * (T)sum + (beta == 0 ? 0 : beta * c[i + j * ldc]);
            }
        return true;
    }) ? EXECUTION_FAILED : 0;
}

extern "C" {

int cublasGetProperty(int which, int *value) {
    return *value = which ? 0 : atoi(getenv("MOCK_CUBLAS_MAJOR") ?: "12"), 0;
}

int cublasCreate_v2(Handle **made) {
    return mock_enqueue("cublasCreate", nullptr, [] { return true; }) ? NOT_INITIALIZED : (*made = new Handle(), 0);
}

// Any other mode would round or emulate.
int cublasSetMathMode(Handle *handle, int mode) { return mode ? INVALID_VALUE : 0; }
int cublasSetStream_v2(Handle *handle, void *stream) { return handle->stream = stream, 0; }

int cublasSgemm_v2(Handle *handle, int turn_a, int turn_b, int m, int n, int k, const float *alpha, const float *a, int lda,
                   const float *b, int ldb, const float *beta, float *c, int ldc) {
    return gemm(handle, turn_a, turn_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
}

int cublasDgemm_v2(Handle *handle, int turn_a, int turn_b, int m, int n, int k, const double *alpha, const double *a, int lda,
                   const double *b, int ldb, const double *beta, double *c, int ldc) {
    return gemm(handle, turn_a, turn_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
}

}  // extern "C"
