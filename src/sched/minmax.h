/* Bounds on doubles. Unlike fmin() and fmax(), they need no libm. */
#pragma once

static inline double min_double(double a, double b)
{
    return a < b ? a : b;
}

static inline double max_double(double a, double b)
{
    return a > b ? a : b;
}

static inline double clamp_double(double value, double low, double high)
{
    return min_double(max_double(value, low), high);
}
