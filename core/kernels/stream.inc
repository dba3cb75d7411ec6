/* Stores that bypass the cache save reading the lines that they replace. */

#ifdef SC_BUILD_AVX2

static void stream(void *to, const void *from, size_t size, const void *next)
{
    char *out = to;
    const char *in = from;
    size_t done = (size_t)sc_min((int64_t)size, (int64_t)(-(uintptr_t)out % 64));
    if (done > 0)
        memcpy(out, in, done);
    for (; done + 64 <= size; done += 64) {
        sc_prefetch(sc_ahead(next, done), 1);
        __m256i low = _mm256_loadu_si256((const void *)(in + done));
        __m256i high = _mm256_loadu_si256((const void *)(in + done + 32));
        _mm256_stream_si256((void *)(out + done), low);
        _mm256_stream_si256((void *)(out + done + 32), high);
    }
    if (done < size)
        memcpy(out + done, in + done, size - done);
}

static void fence(void)
{
    _mm_sfence();
}

#else

static void stream(void *to, const void *from, size_t size, const void *next)
{
    sc_prefetch(next, sc_min((int64_t)size, 512));
    memcpy(to, from, size);
}

static void fence(void)
{
}

#endif
