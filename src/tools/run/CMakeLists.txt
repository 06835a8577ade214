add_library(run_commands STATIC enrolment.c env.c job_start.c run.c supervise.c)
target_link_libraries(run_commands PUBLIC netns_tools tools_common)
