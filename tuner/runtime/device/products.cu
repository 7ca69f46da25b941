/* What cuBLAS cannot do of a matrix product. See cublas.c. Every parameter has 64 bits. */
typedef long long word;

template <typename T> struct matrix {
    T *data;
    word row, column;
    __device__ T &operator()(word i, word j) const { return data[i * row + j * column]; }
};

__device__ word first_element() { return (word)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ word all_threads() { return (word)gridDim.x * blockDim.x; }

/* Each term is scaled, as in the loops that the product stands for. */
template <typename T>
__device__ void multiply(word m, word n, word k, T alpha, T beta, matrix<T> a, matrix<T> b, matrix<T> c) {
    for (word element = first_element(); element < m * n; element += all_threads()) {
        word i = element / n, j = element % n;
        T sum = beta == 0 ? 0 : beta * c(i, j);
        for (word p = 0; p < k; p++) sum += alpha * a(i, p) * b(p, j);
        c(i, j) = sum;
    }
}

template <typename T> __device__ void move(word m, word n, matrix<T> to, matrix<T> from) {
    for (word element = first_element(); element < m * n; element += all_threads())
        to(element / n, element % n) = from(element / n, element % n);
}

extern "C" __global__ void multiply_float(
    word m, word n, word k, double alpha, double beta, float *a, word a_row, word a_column,
    float *b, word b_row, word b_column, float *c, word c_row, word c_column) {
    multiply<float>(m, n, k, alpha, beta, {a, a_row, a_column}, {b, b_row, b_column}, {c, c_row, c_column});
}

extern "C" __global__ void multiply_double(
    word m, word n, word k, double alpha, double beta, double *a, word a_row, word a_column,
    double *b, word b_row, word b_column, double *c, word c_row, word c_column) {
    multiply<double>(m, n, k, alpha, beta, {a, a_row, a_column}, {b, b_row, b_column}, {c, c_row, c_column});
}

extern "C" __global__ void move_float(
    word m, word n, float *to, word to_row, word to_column, float *from, word from_row, word from_column) {
    move<float>(m, n, {to, to_row, to_column}, {from, from_row, from_column});
}

extern "C" __global__ void move_double(
    word m, word n, double *to, word to_row, word to_column, double *from, word from_row, word from_column) {
    move<double>(m, n, {to, to_row, to_column}, {from, from_row, from_column});
}
