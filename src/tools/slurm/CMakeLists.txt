# Slurm loads only a plugin that was built with the headers of its own release.
find_path(SLURM_INCLUDE_DIR slurm/spank.h REQUIRED)

add_library(spank_fairverbs MODULE job_cgroup.c job_terms.c plugin.c program.c)
target_include_directories(spank_fairverbs SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})
target_link_libraries(spank_fairverbs PRIVATE params base)
set_target_properties(spank_fairverbs PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/slurm)
install(TARGETS spank_fairverbs LIBRARY DESTINATION lib/slurm)
