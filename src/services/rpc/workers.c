#include "services/rpc/workers.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os/thread.h"

struct task {
    struct list link;
    void (*run)(void *context);
    void *context;
};

void workers_init(struct workers *workers, struct endpoint *endpoint)
{
    *workers =
        (struct workers){endpoint, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .count = 0};
    list_init(&workers->waiting);
    list_init(&workers->answers);
    list_init(&workers->tasks);
}

static void *work(void *argument)
{
    struct workers *workers = argument;

    pthread_mutex_lock(&workers->lock);
    while (!workers->is_stopping) {
        if (list_is_empty(&workers->waiting)) {
            pthread_cond_wait(&workers->has_work, &workers->lock);
            continue;
        }

        struct fv_rpc_request *request = list_first(&workers->waiting, struct fv_rpc_request, link);
        list_remove(&request->link);
        pthread_mutex_unlock(&workers->lock);
        request_run(request);
        pthread_mutex_lock(&workers->lock);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

int workers_start(struct workers *workers, uint32_t count)
{
    if (!workers->threads && !(workers->threads = calloc(count, sizeof(*workers->threads))))
        return -EAGAIN;
    for (; workers->count < count; workers->count++) {
        if (thread_start_quiet(&workers->threads[workers->count], "fv-rpc-worker", work, workers))
            return -EAGAIN;
    }
    return 0;
}

void workers_stop(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->is_stopping = true;
    pthread_cond_broadcast(&workers->has_work);
    pthread_mutex_unlock(&workers->lock);
    while (workers->count)
        pthread_join(workers->threads[--workers->count], NULL);
}

void workers_destroy(struct workers *workers)
{
    list_for_each (task, &workers->tasks, struct task, link)
        free(task);
    free(workers->threads);
    pthread_cond_destroy(&workers->has_work);
    pthread_mutex_destroy(&workers->lock);
}

void workers_run(struct workers *workers, struct fv_rpc_request *request)
{
    pthread_mutex_lock(&workers->lock);
    list_append(&workers->waiting, &request->link);
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->has_work);
}

/*
 * Wakes the loop under the lock, since the owner may close the endpoint once it has taken the item.
 */
static void post(struct workers *workers, struct list *queue, struct list *item)
{
    pthread_mutex_lock(&workers->lock);
    list_append(queue, item);
    workers->has_posts = true;
    endpoint_wake(workers->endpoint);
    pthread_mutex_unlock(&workers->lock);
}

void workers_post_answer(struct workers *workers, struct fv_rpc_request *request)
{
    post(workers, &workers->answers, &request->link);
}

int workers_post_task(struct workers *workers, void (*run)(void *context), void *context)
{
    struct task *task = malloc(sizeof(*task));

    if (!task)
        return -ENOMEM;
    *task = (struct task){.run = run, .context = context};
    post(workers, &workers->tasks, &task->link);
    return 0;
}

bool workers_take_posts(struct workers *workers)
{
    struct list answers, tasks;

    if (likely(!workers->has_posts))
        return false;
    list_init(&answers);
    list_init(&tasks);
    pthread_mutex_lock(&workers->lock);
    list_append_all(&answers, &workers->answers);
    list_append_all(&tasks, &workers->tasks);
    workers->has_posts = false;
    pthread_mutex_unlock(&workers->lock);

    list_for_each (request, &answers, struct fv_rpc_request, link) {
        list_remove(&request->link);
        request_answer(request);
    }
    list_for_each (task, &tasks, struct task, link) {
        task->run(task->context);
        free(task);
    }
    return true;
}
