add_library(report STATIC
    exporter.c json_reply.c metrics.c rule_report.c stats_snapshot.c terms_report.c)
target_link_libraries(report PUBLIC policy PkgConfig::MICROHTTPD)
