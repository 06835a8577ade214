#include "tools/kubernetes/api_server.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>

#include "tools/common/json_fields.h"

#define CREDENTIALS "/var/run/secrets/kubernetes.io/serviceaccount/"
#define ONLY_METADATA "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
/* The kubelet waits 30 s for a container to be prepared. */
#define TIMEOUT_S 10L

/* The kubelet rotates the token, so each request reads the file again. */
static int set_token(CURL *curl, struct reason *reason)
{
    FILE *file = fopen(CREDENTIALS "token", "re");
    char *token = NULL;
    size_t size = 0;

    if (!file)
        return reason_set(reason, -errno, CREDENTIALS "token: %s", strerror(errno));
    if (getline(&token, &size, file) > 0) {
        token[strcspn(token, "\r\n")] = '\0';
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    }
    free(token);
    fclose(file);
    return 0;
}

static int set_url(CURL *curl, const char *node, struct reason *reason)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    char url[1024];

    if (!host || !port)
        return reason_set(reason, -EINVAL, "the agent does not run in a pod");

    bool is_ipv6 = strchr(host, ':');
    snprintf(url, sizeof(url), "https://%s%s%s:%s/api/v1/pods?fieldSelector=spec.nodeName%%3D%s",
             is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "", port, node);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    return 0;
}

static int fetch(CURL *curl, FILE *body, struct reason *reason)
{
    struct curl_slist *headers = curl_slist_append(NULL, "Accept: " ONLY_METADATA);
    char cause[CURL_ERROR_SIZE] = "";

    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_CAINFO, CREDENTIALS "ca.crt");
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);

    CURLcode result = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_slist_free_all(headers);
    return result ? reason_set(reason, -EIO, "%s", *cause ? cause : curl_easy_strerror(result)) : 0;
}

static json_t *list_pods(const char *node, struct reason *reason)
{
    char *text = NULL;
    size_t size = 0;
    FILE *body = open_memstream(&text, &size);
    CURL *curl = curl_easy_init();
    json_t *list = NULL;
    json_error_t syntax;

    if (!body || !curl)
        reason_set(reason, -ENOMEM, "out of memory");
    else if (!set_url(curl, node, reason) && !set_token(curl, reason) &&
             !fetch(curl, body, reason) && !fflush(body) &&
             !(list = json_loadb(text, size, JSON_ALLOW_NUL, &syntax)))
        reason_set(reason, -EPROTO, "%s", syntax.text);
    curl_easy_cleanup(curl);
    if (body)
        fclose(body);
    free(text);
    return list;
}

json_t *api_server_read_pod(const char *node, const char *uid, struct reason *reason)
{
    struct reason cause = {"out of memory"};
    json_t *list = list_pods(node, &cause), *pod, *found = NULL;
    size_t i;

    if (!list) {
        reason_set(reason, -EIO, "cannot list the node's pods at the API server: %s", cause.text);
        return NULL;
    }
    json_array_foreach (json_object_get(list, "items"), i, pod) {
        json_t *metadata = json_object_get(pod, "metadata");

        if (!found && strcmp(text_at_or(metadata, "uid", ""), uid) == 0)
            found = json_incref(metadata);
    }
    json_decref(list);
    if (!found)
        reason_set(reason, -ENOENT, "the API server has no pod with the uid %s on node %s", uid,
                   node);
    return found;
}
