#include "host/report/exporter.h"

#include <microhttpd.h>
#include <stdlib.h>

#include "host/report/metrics.h"
#include "params/network.h"

/* The page is cached this long, which bounds how often scrapers can interrupt the engine. */
#define PAGE_MAX_AGE_NS (100 * MILLISECOND)
#define MAX_CONNECTIONS 64
#define MAX_CONNECTIONS_PER_IP 16
#define IDLE_TIMEOUT_S 10

static struct MHD_Response *with_content_type(const char *type, struct MHD_Response *response)
{
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    return response;
}

static void drop_page(struct exporter *exporter)
{
    if (exporter->page)
        MHD_destroy_response(exporter->page);
    exporter->page = NULL;
}

/* Returns false if memory is short. */
static bool refresh_page(struct exporter *exporter)
{
    char *text = NULL;
    size_t size = 0;

    if (exporter->page && clock_now_ns() - exporter->page_ns < PAGE_MAX_AGE_NS)
        return true;
    drop_page(exporter);

    FILE *page = open_memstream(&text, &size);
    if (!page)
        return false;

    bool has_failed = metrics_write(page, exporter->registry) || ferror(page);
    if (fclose(page) == 0 && !has_failed)
        exporter->page =
            with_content_type("text/plain; version=0.0.4; charset=utf-8",
                              MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_FREE));
    if (!exporter->page)
        free(text);
    exporter->page_ns = clock_now_ns();
    return exporter->page;
}

static enum MHD_Result send_text(struct MHD_Connection *connection, unsigned status,
                                 const char *text)
{
    struct MHD_Response *response =
        with_content_type("text/plain", MHD_create_response_from_buffer(strlen(text), (char *)text,
                                                                        MHD_RESPMEM_PERSISTENT));

    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

// NOLINTBEGIN(readability-non-const-parameter): the library gives the type.
static enum MHD_Result handle_request(void *exporter, struct MHD_Connection *connection,
                                      const char *path, const char *method, const char *version,
                                      const char *body, size_t *body_size, void **state)
// NOLINTEND(readability-non-const-parameter)
{
    bool is_health = strcmp(path, "/healthz") == 0;

    (void)version, (void)body, (void)body_size, (void)state;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return send_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n");
    if (!is_health && strcmp(path, "/metrics") != 0)
        return send_text(connection, MHD_HTTP_NOT_FOUND, "see /metrics and /healthz\n");
    /*
     * The health check also needs a recent page, which proves that the registry and engine respond.
     */
    if (!refresh_page(exporter))
        return send_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "the daemon is out of memory\n");
    return is_health
               ? send_text(connection, MHD_HTTP_OK, "ok\n")
               : MHD_queue_response(connection, MHD_HTTP_OK, ((struct exporter *)exporter)->page);
}

int exporter_start(struct exporter *exporter, struct registry *registry,
                   const struct udp_address *wanted, struct reason *reason)
{
    union socket_address address;

    *exporter = (struct exporter){.registry = registry};
    if (!wanted->port)
        return 0;
    udp_address_to_socket(wanted, &address);
    errno = 0;
    // clang-format off
    exporter->server = MHD_start_daemon(
        MHD_USE_EPOLL_INTERNAL_THREAD | (address.any.sa_family == AF_INET6 ? MHD_USE_DUAL_STACK : 0),
        wanted->port, NULL, NULL, handle_request, exporter,
        MHD_OPTION_SOCK_ADDR, &address.any,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
        MHD_OPTION_PER_IP_CONNECTION_LIMIT, MAX_CONNECTIONS_PER_IP,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S,
        MHD_OPTION_END);
    // clang-format on
    if (exporter->server)
        return 0;
    return reason_set(reason, -EADDRNOTAVAIL,
                      "cannot serve metrics on port %u of %s: %s; choose another with --metrics",
                      wanted->port, ip_format(&wanted->ip).text, strerror(errno));
}

void exporter_stop(struct exporter *exporter)
{
    if (exporter->server)
        MHD_stop_daemon(exporter->server);
    drop_page(exporter);
}
