add_library(fv0_provider STATIC
    buffer.c context_thread.c device.c domains.c get_event.c open.c pd.c query.c)
target_link_libraries(fv0_provider PUBLIC fv0_queues sysfs)
