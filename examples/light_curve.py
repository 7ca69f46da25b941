"""Find the period of a variable star from unevenly spaced observations."""

import math

import numpy as np


def periodogram(times, flux, frequencies):
    """The power of the flux at each trial frequency."""
    signal = flux - flux.mean()
    power = np.zeros(len(frequencies))
    for k in range(len(frequencies)):
        omega = 2 * math.pi * frequencies[k]
        real = 0.0
        imaginary = 0.0
        for i in range(len(times)):
            real += signal[i] * math.cos(omega * times[i])
            imaginary += signal[i] * math.sin(omega * times[i])
        power[k] = (real**2 + imaginary**2) / len(times)
    return power


def example_periodogram():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 90, 800))
    flux = 1 + 0.2 * np.sin(2 * np.pi * times / 5.37) + rng.normal(0, 0.1, times.size)
    return times, flux, np.linspace(0.02, 2.0, 1500)


if __name__ == "__main__":
    times, flux, frequencies = example_periodogram()
    print(f"period: {1 / frequencies[periodogram(times, flux, frequencies).argmax()]:.2f} days")
