/* device.h, for one call at a time on each thread. driver.h, a driver, pool.c and mirrors.c precede this text.
   `cx->session` is null when the caller only asks whether the guards hold. */

static _Thread_local visit *expected;

/* Says which visit this thread's calls belong to from now on, and gives the one before. */
visit *tuner_expect(visit *next) {
    visit *before = expected;
    expected = next;
    return before;
}

static void parameters(tn_context *cx, int count, const tn_view *views) {
    session *s = cx->session;
    if (!s) return;
    s->written = host_memory(s, 0, count * sizeof *views);
    for (const tn_view *view = views; view < views + count; view++) {
        if (!span_of(*view).low) continue;
        add(s, 0, span_of(*view));
        if (!view->writes) continue;
        size_t bytes = 2 * view->rank * sizeof *view->geometry;
        tn_view kept = *view;
        kept.geometry = memcpy(host_memory(s, 0, bytes), view->geometry, bytes);
        s->written[s->written_count++] = kept;
    }
    for (mirror *m = s->mirrors; m < s->mirrors + s->count; m++)
        for (const residence *lent = s->visit->lent; lent < s->visit->lent + s->visit->lent_count; lent++)
            if (lent->low <= m->low && m->low < lent->high) {
                m->there = (place){lent->there.memory, lent->there.offset + (m->low - lent->low)};
                m->is_lent = m->on_device = 1, m->on_host = 0;
            }
}

static int is_lent(tn_context *cx, const void *data) {
    mirror *m = cx->session ? find(cx->session, data) : 0;
    return m && m->is_lent;
}

static void fresh(tn_context *cx, const tn_slot *slot, tn_view view) {
    session *s = cx->session;
    mirror span = span_of(view), *m = s->mirrors;
    while (m < s->mirrors + s->count && m->slot != slot) m++;
    if (m == s->mirrors + s->count) m = add(s, s->count, (mirror){0});
    *m = (mirror){span.low, span.high, slot, .own = m->own, .on_host = 1, .on_device = 1, .is_returnable = view.writes};
}

static void settle(tn_context *cx) {
    if (cx->session) settle_checks(cx->session);
}

static void to_host(tn_context *cx, const void *data, int writes) {
    session *s = cx->session;
    mirror *m = s ? find(s, data) : 0;
    if (!m) return;
    if (writes || !m->on_host) save_here(s, m);
    bring_to_host(s, m);
    m->on_device &= !writes;
}

static void *peek(tn_context *cx, void *element, void *spare, int bytes) {
    session *s = cx->session;
    mirror *m = s ? find(s, element) : 0;
    settle(cx);
    if (!m || m->on_host) return element;
    transfer(s, place_of(m, element), spare, bytes, 0);
    return spare;
}

static void poke(tn_context *cx, void *element, const void *value, int bytes) {
    session *s = cx->session;
    mirror *m = find(s, element);
    settle_checks(s);
    if (m && m->on_device && !m->there.memory) m->on_device = 0;
    if (m && m->on_device) save_there(s, m), transfer(s, place_of(m, element), (char *)value, bytes, 1);
    if (m && m->on_host) save_here(s, m);
    if (m && m->on_host && m->sent) memcpy(m->sent + ((char *)element - m->low), value, bytes);
    s->visit->is_spoilt |= s->is_unsaved;
    if (!m || m->on_host) memcpy(element, value, bytes);
}

static void launch(tn_context *cx, void *kernel, double blocks, int threads, int may_fail,
                   int arrays, const tn_view *array, int values, const tn_value *value) {
    session *s = cx->session;
    if (!blocks) return;
    must(s, blocks > __INT32_MAX__ ? TOO_MANY_BLOCKS : 0);
    tn_value arguments[2 + 2 * arrays + values], *next = arguments;
    uint64_t number = s->visit->launches + 1;
    if (s->program.has_checks) {
        if (!s->status) {
            s->status = device_memory(s, 8);
            must(s, upload(s->visit->queue, (place){s->status->memory}, &(uint64_t){0}, 8));
        }
        *next++ = (tn_value){&s->status->memory, sizeof(void *)}, *next++ = (tn_value){&number, 8};
    }
    place places[arrays + 1];
    int known = s->count;
    before_launch(s, arrays, array, places);
    for (int k = 0; k < arrays; k++)
        *next++ = (tn_value){&places[k].memory, sizeof(void *)}, *next++ = (tn_value){&places[k].offset, 8};
    for (int k = 0; k < values; k++) *next++ = value[k];
    must(s, start(s->visit->queue, kernel, blocks, threads, next - arguments, arguments));
    s->is_unsettled |= may_fail;
    after_launch(s, known);
}

static void gemm(tn_context *cx, int size, int64_t m, int64_t n, int64_t k, double alpha, double beta,
                 tn_matrix a, tn_matrix b, tn_matrix c) {
    session *s = cx->session;
    const tn_view views[] = {
        {a.data, size, 2, 0, (const int64_t[]){m, k, a.row, a.column}},
        {b.data, size, 2, 0, (const int64_t[]){k, n, b.row, b.column}},
        {c.data, size, 2, 1, (const int64_t[]){m, n, c.row, c.column}},
    };
    place at[3];
    int known = s->count;
    settle_checks(s); /* Unlike a kernel, BLAS would go on after a check that it relies on. */
    before_launch(s, 3, views, at);
    must(s, multiply(s->visit->queue, size, m, n, k, alpha, beta, (placed_matrix){at[0], a.row, a.column},
                     (placed_matrix){at[1], b.row, b.column}, (placed_matrix){at[2], c.row, c.column}));
    after_launch(s, known);
}

/* Timing: a region's seconds are those between two events, less its transfers. */

static void forget_intervals(session *s) {
    for (interval *one = s->intervals; one < s->intervals + s->open_intervals; one++) {
        if (one->first) forget(one->first);
        if (one->last) forget(one->last);
    }
    s->open_intervals = 0;
}

static void add_up_intervals(tn_context *cx, session *s) {
    must(s, wait_for(s->visit->queue));
    for (interval *one = s->intervals; one < s->intervals + s->open_intervals && one->last; one++) {
        double seconds;
        must(s, between(one->first, one->last, &seconds));
        cx->timings[one->region] += __builtin_fmax(seconds - one->moving_seconds, 1e-7);
    }
    forget_intervals(s);
}

static void begin(tn_context *cx) {
    session *s = cx->session;
    if (s->open_intervals == MOST_INTERVALS) add_up_intervals(cx, s);
    interval *one = s->intervals + s->open_intervals++;
    *one = (interval){.moving_seconds = -s->visit->moving_seconds};
    must(s, mark(s->visit->queue, &one->first));
}

static void end(tn_context *cx, int region) {
    session *s = cx->session;
    interval *one = s->intervals + s->open_intervals - 1;
    one->region = region, one->moving_seconds += s->visit->moving_seconds;
    must(s, mark(s->visit->queue, &one->last));
}

/* The end of a call */

static int is_pointed_to(const mirror *m, const tn_word *out, int words) {
    for (int k = 0; k < words; k++)
        if (m->low <= (char *)out[k].p && (char *)out[k].p < m->high) return 1;
    return 0;
}

/* The caller's arrays come last, when all else has succeeded. */
static void deliver(session *s, const tn_word *out, int words) {
    visit *v = s->visit;
    mirror *stop = s->mirrors + s->count;
    for (mirror *m = s->mirrors; m < stop; m++) {
        int is_meant = is_pointed_to(m, out, words), is_result = is_meant && m->is_returnable;
        if (v->wants_host && (is_result || (is_meant && m->is_lent))) bring_to_host(s, m);
        if (is_result ? v->kept != 0 : m->is_lent && m->is_written) bring_to_device(s, m);
    }
    must(s, wait_for(v->queue));
    for (mirror *m = s->mirrors; m < stop; m++)
        if (is_callers(m) && !m->on_host) v->is_spoilt |= !m->saved_here, bring_to_host(s, m);
    for (mirror *m = s->mirrors; m < stop; m++)
        if (v->kept && m->is_returnable && is_pointed_to(m, out, words))
            v->kept[v->kept_count++] = (residence){m->low, m->high, m->there, m->own}, m->own = 0;
}

static void put_back(session *s) {
    void *queue = s->visit->queue;
    for (mirror *m = s->mirrors; m < s->mirrors + s->count; m++) {
        if (m->saved_here) write_back(s, m, m->saved_here, m->low);
        if (m->saved_there && (copy(queue, m->there, (place){m->saved_there->memory}, m->high - m->low) || wait_for(queue)))
            s->visit->is_spoilt = 1;
    }
}

static int keeps_writes(session *s, int status) {
    if (s->visit->error) return 0;
    return status >= 0 || status == TN_HOST_ERROR || (status <= TN_CHECK && s->program.keeps[TN_CHECK - status] == '1');
}

static int attempt(tn_context *cx, session *s, tn_kernel *body, const tn_word *in, tn_word *out) {
    if (!setjmp(s->exit)) s->failure = body(cx, in, out);
    /* A kernel's check that has failed came before whatever ended the body. */
    if (!s->visit->error)
        if (!setjmp(s->exit)) settle_checks(s);
    if (keeps_writes(s, s->failure))
        if (!setjmp(s->exit)) add_up_intervals(cx, s), deliver(s, out, s->failure >= 0 ? s->program.words : 0);
    if (!keeps_writes(s, s->failure)) put_back(s);
    return s->failure;
}

static int run(tn_context *cx, tn_kernel *body, const tn_word *in, tn_word *out, tn_program program) {
    if (!out) return body(cx, in, out);
    session s = {expected, program};
    if ((s.visit->error = enter(s.visit->queue))) return TN_NO_MEMORY;
    cx->session = &s;
    int status = attempt(cx, &s, body, in, out);
    forget_intervals(&s), tuner_give_back(s.status);
    for (int k = 0; k < s.count; k++) drop(s.mirrors + k);
    for (int k = 0; k < s.written_count; k++) free((void *)s.written[k].geometry);
    free(s.mirrors), free(s.staging), free(s.written), leave();
    return status;
}

const tn_device tuner_device = {run, parameters, is_lent, fresh, settle, to_host, peek, poke, launch, gemm, begin, end};
