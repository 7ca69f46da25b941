"""All that differs between the text of a CUDA kernel and that of an OpenCL one."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Dialect:
    """Fields with braces are filled in by `str.format`."""

    header: str
    function: str
    kernel: str
    memory: str
    shared: str
    restrict: str
    block: str
    thread: str
    barrier: str
    swap: dict[int, tuple[str, str]]
    """By bytes: the unsigned type and the function of a compare-and-swap."""
    atomics: dict[tuple[str, str], tuple[str, str]]
    """By operation and dtype: the type and the function of an atomic that the device has."""
    shuffle: str = ""
    """Takes a value from a later thread of the warp."""
    before_swap: str = "*(volatile {memory}{bits} *)place"


CUDA = Dialect(
    header="""\
#ifdef __CUDACC_RTC__
typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
#else
#include <stdint.h>
#endif
#define TN_INF __int_as_float(0x7f800000)
#define TN_NAN __int_as_float(0x7fc00000)""",
    function="static __device__ __forceinline__",
    # Without the 1, ptxas spills a few registers so that one more block may fit.
    kernel='extern "C" __global__ void __launch_bounds__({threads}, 1)',
    memory="",
    shared="__shared__",
    restrict="__restrict__",
    block="blockIdx.x",
    thread="threadIdx.x",
    barrier="__syncthreads();",
    swap={4: ("unsigned", "atomicCAS"), 8: ("unsigned long long", "atomicCAS")},
    atomics={
        ("add", "float32"): ("float", "atomicAdd"),
        ("add", "float64"): ("double", "atomicAdd"),
        ("add", "int32"): ("unsigned", "atomicAdd"),
        ("add", "uint32"): ("unsigned", "atomicAdd"),
        ("add", "int64"): ("unsigned long long", "atomicAdd"),
        ("add", "uint64"): ("unsigned long long", "atomicAdd"),
        ("minimum", "int32"): ("int", "atomicMin"),
        ("maximum", "int32"): ("int", "atomicMax"),
        ("minimum", "int64"): ("long long", "atomicMin"),
        ("maximum", "int64"): ("long long", "atomicMax"),
    },
    shuffle="__shfl_down_sync(0xffffffffu, {value}, distance)",
)

OPENCL = Dialect(
    header="""\
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#ifndef TN_CONTRACT
#pragma OPENCL FP_CONTRACT OFF
#endif
typedef char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t;
typedef uchar uint8_t; typedef ushort uint16_t; typedef uint uint32_t; typedef ulong uint64_t;
#define TN_INF INFINITY
#define TN_NAN NAN""",
    function="static inline",
    kernel="__kernel __attribute__((reqd_work_group_size({threads}, 1, 1))) void",
    memory="__global ",
    shared="__local",
    restrict="restrict",
    block="get_group_id(0)",
    thread="get_local_id(0)",
    barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    swap={4: ("uint", "atomic_cmpxchg"), 8: ("ulong", "atom_cmpxchg")},
    atomics={
        ("add", "int32"): ("uint", "atomic_add"),
        ("add", "uint32"): ("uint", "atomic_add"),
        ("add", "int64"): ("ulong", "atom_add"),
        ("add", "uint64"): ("ulong", "atom_add"),
        ("minimum", "int32"): ("int", "atomic_min"),
        ("maximum", "int32"): ("int", "atomic_max"),
    },
)

DIALECTS = {"cuda": CUDA, "opencl": OPENCL}
