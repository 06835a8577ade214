/*
 * A circular, intrusive, doubly linked list, which takes no lock. A head or link needs list_init(),
 * and points to itself while it is empty or on no list.
 */
#pragma once

#include <stdbool.h>

#include "base/util.h"

struct list {
    struct list *next, *previous;
};

static inline void list_init(struct list *link)
{
    link->next = link->previous = link;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline bool list_is_linked(const struct list *link)
{
    return link->next != link;
}

static inline void list_append(struct list *head, struct list *link)
{
    link->next = head;
    link->previous = head->previous;
    head->previous->next = link;
    head->previous = link;
}

static inline void list_prepend(struct list *head, struct list *link)
{
    list_append(head->next, link);
}

/* Moves every element of `others` to the end of `head`, in order. */
static inline void list_append_all(struct list *head, struct list *others)
{
    if (list_is_empty(others))
        return;
    others->next->previous = head->previous;
    others->previous->next = head;
    head->previous->next = others->next;
    head->previous = others->previous;
    list_init(others);
}

/* Does nothing if the link is on no list. */
static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

#define list_first(head, type, member) container_of((head)->next, type, member)

/*
 * Visits each element as `item`. The body may remove or free `item`, but not the next element.
 * `break` does not leave the loop.
 */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` and `type` appear in declarations.
#define list_for_each(item, head, type, member)                                             \
    for (struct list *item##_link = (head)->next, *item##_next = item##_link->next;         \
         item##_link != (head); item##_link = item##_next, item##_next = item##_link->next) \
        for (type *item = container_of(item##_link, type, member); item; item = NULL)
// NOLINTEND(bugprone-macro-parentheses)
