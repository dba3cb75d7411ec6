#include "server/persist/lineage.h"

void st_lineage_init(st_lineage *self)
{
    *self = (st_lineage){PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, .role.term = 1,
                         .term = 1};
}

static st_ancestor *ancestor_at(st_lineage *self, uint64_t number)
{
    return &self->ancestors[number % ST_KNOWN_ANCESTORS];
}

static uint64_t oldest_known(const st_lineage *self)
{
    uint64_t count = self->ancestor_count;
    return count > ST_KNOWN_ANCESTORS ? count - ST_KNOWN_ANCESTORS : 0;
}

void st_lineage_note(st_lineage *self, const st_item *item)
{
    pthread_mutex_lock(&self->lock);
    uint64_t count = self->ancestor_count;
    if (item->kind == ST_ITEM_IDENTITY)
        self->identity = item->identity;
    else if (item->kind == ST_ITEM_ROLE)
        self->role = item->role;
    /* The log may repeat what the manifest has. */
    else if (count == 0 || item->ancestor.end > ancestor_at(self, count - 1)->end)
        *ancestor_at(self, self->ancestor_count++) = item->ancestor;
    self->term = self->role.term;
    pthread_mutex_unlock(&self->lock);
}

bool st_lineage_each(st_lineage *self, st_item_fn *visit, void *context)
{
    pthread_mutex_lock(&self->changing);
    bool visited = visit(context, &(st_item){ST_ITEM_IDENTITY, .identity = self->identity}) &&
                   visit(context, &(st_item){ST_ITEM_ROLE, .role = self->role});
    for (uint64_t i = oldest_known(self); visited && i < self->ancestor_count; i++)
        visited = visit(context, &(st_item){ST_ITEM_ANCESTOR, .ancestor = *ancestor_at(self, i)});
    pthread_mutex_unlock(&self->changing);
    return visited;
}

bool st_lineage_includes(st_lineage *self, uint64_t flushed, uint64_t history, uint64_t position)
{
    pthread_mutex_lock(&self->lock);
    bool includes = history == self->identity.history && position <= flushed;
    for (uint64_t i = self->ancestor_count; !includes && i-- > oldest_known(self);)
        includes =
            history == ancestor_at(self, i)->history && position <= ancestor_at(self, i)->end;
    pthread_mutex_unlock(&self->lock);
    return includes;
}

st_identity st_lineage_identity(st_lineage *self)
{
    pthread_mutex_lock(&self->lock);
    st_identity identity = self->identity;
    pthread_mutex_unlock(&self->lock);
    return identity;
}

st_role st_lineage_role(st_lineage *self)
{
    pthread_mutex_lock(&self->lock);
    st_role role = self->role;
    pthread_mutex_unlock(&self->lock);
    return role;
}
