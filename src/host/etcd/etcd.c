#include "host/etcd/etcd.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/json_text.h"

#define CONNECT_MS 1500
#define CALL_MS 4000
/* A partitioned member keeps a watch open and sends nothing, so a watch must time out. */
#define WATCH_MS 10000
#define STOP_CHECK_MS 500
#define MAX_RESPONSE_BYTES (64 * MIB)
#define MAX_RESPONSE_CONTAINERS 500000 /* A response has about one for each key. */
#define LINE_SIZE 1024

struct etcd {
    struct etcd_options options;
    CURL *curl;
    const char *member;         /* The current member, in `options.members`. */
    struct curl_slist *headers; /* The Authorization header, after a login. */
    uint64_t grace_until_ns;    /* `is_stopping` does not abort the call before this time. */
    char curl_error[CURL_ERROR_SIZE];
};

struct etcd_response {
    char *text;
    size_t size;
    FILE *stream;
};

struct watch_transfer {
    struct etcd_watch *watch;
    CURL *curl;
    char *body;
    uint32_t lines; /* Of the response so far. */
};

static size_t append_response(char *bytes, size_t one, size_t size, void *argument)
{
    struct etcd_response *response = argument;

    if (ftell(response->stream) > (long)MAX_RESPONSE_BYTES)
        return 0;
    return fwrite(bytes, one, size, response->stream);
}

static int check_for_stop(void *argument, curl_off_t expected_in, curl_off_t in,
                          curl_off_t expected_out, curl_off_t out)
{
    const struct etcd *etcd = argument;

    (void)expected_in, (void)in, (void)expected_out, (void)out;
    return *etcd->options.is_stopping && clock_now_ns() >= etcd->grace_until_ns;
}

static void set_path(CURL *curl, CURLoption option, const char *path)
{
    if (*path)
        curl_easy_setopt(curl, option, path);
}

struct etcd *etcd_open(const struct etcd_options *options, struct reason *reason)
{
    struct etcd *etcd = calloc(1, sizeof(*etcd));
    CURL *curl = etcd ? curl_easy_init() : NULL;

    if (!curl) {
        free(etcd);
        reason_set(reason, -ENOMEM, "out of memory");
        return NULL;
    }
    *etcd = (struct etcd){*options, curl, .member = options->members};
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, etcd->curl_error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_response);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_for_stop);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, etcd);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    set_path(curl, CURLOPT_CAINFO, options->authority_path);
    /* If the operator names a CA, do not also trust the system's CAs. */
    if (*options->authority_path)
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    set_path(curl, CURLOPT_SSLCERT, options->certificate_path);
    set_path(curl, CURLOPT_SSLKEY, options->key_path);
    return etcd;
}

void etcd_close(struct etcd *etcd)
{
    if (!etcd)
        return;
    curl_easy_cleanup(etcd->curl);
    curl_slist_free_all(etcd->headers);
    free(etcd);
}

static int member_length(const struct etcd *etcd)
{
    return (int)strcspn(etcd->member, ",");
}

static void set_request(const struct etcd *etcd, CURL *curl, const char *method, const char *body,
                        long timeout_ms)
{
    char url[LINE_SIZE];

    snprintf(url, sizeof(url), "%.*s/v3/%s", member_length(etcd), etcd->member, method);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, etcd->headers);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms);
}

/*
 * Returns the HTTP status, or zero if no complete response arrived. The caller frees the response's
 * text.
 */
static long post(struct etcd *etcd, const char *method, const json_t *request,
                 struct etcd_response *response)
{
    char *body = json_dumps(request, JSON_COMPACT);
    long status = 0;

    snprintf(etcd->curl_error, sizeof(etcd->curl_error), "out of memory");
    response->stream = body ? open_memstream(&response->text, &response->size) : NULL;
    etcd->grace_until_ns = clock_now_ns() + SECOND;
    if (response->stream) {
        set_request(etcd, etcd->curl, method, body, CALL_MS);
        curl_easy_setopt(etcd->curl, CURLOPT_WRITEDATA, response);
        if (curl_easy_perform(etcd->curl) == CURLE_OK)
            curl_easy_getinfo(etcd->curl, CURLINFO_RESPONSE_CODE, &status);
        fclose(response->stream);
    }
    if (body)
        explicit_bzero(body, strlen(body));
    free(body);
    return status;
}

static json_t *call_member(struct etcd *etcd, const char *method, const json_t *request,
                           long *status, struct reason *reason)
{
    struct etcd_response response = {0};

    *status = post(etcd, method, request, &response);

    struct reason parse_error = {"its answer is no JSON object"};
    json_t *parsed = *status ? json_text_parse(response.text, response.size,
                                               MAX_RESPONSE_CONTAINERS, &parse_error)
                             : NULL;
    if (*status != 200 || !json_is_object(parsed)) {
        const char *error_text = json_string_value(json_object_get(parsed, "error"));
        const char *cause = error_text       ? error_text
                            : *status == 404 ? "it has no JSON gateway; set enable-grpc-gateway"
                            : *status == 200 ? parse_error.text
                            : *status        ? response.text
                                             : etcd->curl_error;

        reason_set(reason, 0, "etcd at %.*s: %.*s", member_length(etcd), etcd->member,
                   (int)strcspn(cause, "\r\n"), cause);
        json_decref(parsed);
        parsed = NULL;
    }
    free(response.text);
    return parsed;
}

static json_t *read_credentials(const char *path, struct reason *reason)
{
    char line[LINE_SIZE] = "";
    FILE *file = fopen(path, "re");

    if (!file) {
        reason_set(reason, 0, "cannot read %.200s: %s", path, strerror(errno));
        return NULL;
    }
    while (fgets(line, sizeof(line), file) && strchr("\r\n", *line))
        continue;
    fclose(file);
    line[strcspn(line, "\r\n")] = '\0';

    char *password = line;
    const char *name = strsep(&password, ":");
    json_t *credentials = json_pack("{s:s, s:s}", "name", name, "password", password);
    explicit_bzero(line, sizeof(line));
    if (!credentials)
        reason_set(reason, 0, "%.200s must hold one line, USER:PASSWORD", path);
    return credentials;
}

static bool log_in(struct etcd *etcd, struct reason *reason)
{
    json_t *credentials = read_credentials(etcd->options.credentials_path, reason);
    char *header;
    long status;

    curl_slist_free_all(etcd->headers);
    etcd->headers = NULL;

    json_t *response =
        credentials ? call_member(etcd, "auth/authenticate", credentials, &status, reason) : NULL;
    const char *token = json_string_value(json_object_get(response, "token"));
    if (token && asprintf(&header, "Authorization: %s", token) >= 0) {
        etcd->headers = curl_slist_append(NULL, header);
        free(header);
    }
    if (response && !etcd->headers)
        reason_set(reason, 0, "etcd has given no token");

    /* Hosts may get their credentials before authentication is enabled in etcd. */
    bool needs_no_login = !response && strstr(reason->text, "authentication is not enabled");
    json_decref(response);
    json_decref(credentials);
    return etcd->headers || needs_no_login;
}

/*
 * A token expires with time, with a restart of etcd, and with any change to etcd's users. So after
 * any HTTP error, log in again and retry once.
 */
static json_t *call_with_login(struct etcd *etcd, const char *method, const json_t *request,
                               struct reason *reason)
{
    bool has_user = *etcd->options.credentials_path;
    long status = 0;

    if (!has_user || etcd->headers) {
        json_t *response = call_member(etcd, method, request, &status, reason);

        if (response || !has_user || !status)
            return response;
    }
    return log_in(etcd, reason) ? call_member(etcd, method, request, &status, reason) : NULL;
}

json_t *etcd_call(struct etcd *etcd, const char *method, json_t *request, struct reason *reason)
{
    const char *first = etcd->member;
    json_t *response;

    while (!(response = call_with_login(etcd, method, request, reason)) &&
           !*etcd->options.is_stopping) {
        const char *comma = strchr(etcd->member, ',');

        etcd->member = comma ? comma + 1 : etcd->options.members;
        if (etcd->member == first)
            break;
    }
    json_decref(request);
    return response;
}

/* etcd's first line confirms the watch. A second line reports a change or a compaction. */
static size_t count_lines(const char *bytes, size_t one, size_t size, void *argument)
{
    struct watch_transfer *transfer = argument;

    for (size_t i = 0; i < size; i++)
        transfer->lines += bytes[i] == '\n';
    transfer->watch->has_changed = transfer->lines >= 2;
    return transfer->watch->has_changed ? 0 : one * size;
}

static bool start_watch(struct etcd *etcd, CURLM *multi, struct watch_transfer *transfer)
{
    struct etcd_watch *watch = transfer->watch;

    json_object_set_new(watch->range, "start_revision",
                        json_integer((json_int_t)watch->revision + 1));

    json_t *request = json_pack("{s:O}", "create_request", watch->range);
    transfer->body = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    if (!transfer->body || !(transfer->curl = curl_easy_duphandle(etcd->curl)))
        return false;
    set_request(etcd, transfer->curl, "watch", transfer->body, WATCH_MS);
    curl_easy_setopt(transfer->curl, CURLOPT_WRITEFUNCTION, count_lines);
    curl_easy_setopt(transfer->curl, CURLOPT_WRITEDATA, transfer);
    return curl_multi_add_handle(multi, transfer->curl) == CURLM_OK;
}

/* Returns when any of the transfers has ended. */
static void run_watches(const struct etcd *etcd, CURLM *multi, size_t count)
{
    int running;

    while (curl_multi_perform(multi, &running) == CURLM_OK && (size_t)running == count &&
           !*etcd->options.is_stopping)
        curl_multi_poll(multi, NULL, 0, STOP_CHECK_MS, NULL);
}

bool etcd_await_change(struct etcd *etcd, struct etcd_watch *watches, size_t count)
{
    struct watch_transfer *transfers = calloc(count, sizeof(*transfers));
    CURLM *multi = transfers ? curl_multi_init() : NULL;
    bool is_ready = multi, has_changed = false;

    for (size_t i = 0; is_ready && i < count; i++) {
        transfers[i].watch = &watches[i];
        is_ready = start_watch(etcd, multi, &transfers[i]);
    }
    if (is_ready)
        run_watches(etcd, multi, count);
    for (size_t i = 0; multi && i < count; i++) {
        curl_multi_remove_handle(multi, transfers[i].curl);
        curl_easy_cleanup(transfers[i].curl);
        free(transfers[i].body);
    }
    for (size_t i = 0; i < count; i++) {
        has_changed |= watches[i].has_changed;
        json_decref(watches[i].range);
    }
    curl_multi_cleanup(multi);
    free(transfers);
    return has_changed;
}
