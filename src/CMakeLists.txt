# One static library for each folder. scripts/check-includes holds the table of who may use whom.
add_subdirectory(base)
