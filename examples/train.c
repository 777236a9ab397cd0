// Trains a linear classifier with the library's kernels. One step is captured as a graph, and each
// batch is rebound into it.
//
// A scope releases the handles, and a failure travels in them to the next wait.
#include <stdio.h>
#include <tegula/kernels.h>
#include <tegula/tegula.h>

enum { SAMPLES = 1024, BATCH = 128, FEATURES = 32, CLASSES = 8, EPOCHS = 6 };

struct model {
    tg_tensor weights, means, squares, gradient; // [FEATURES][CLASSES]
    tg_tensor losses;                            // [BATCH]
};

// A sample's class is the one that a hidden model scores highest.
static tg_op make_labels(tg_tensor labels, tg_tensor inputs)
{
    tg_scope scope = tg_scope_begin();
    tg_tensor hidden = tg_normal(TG_F32, TG_SHAPE(FEATURES, CLASSES), 0, 1, 2);
    tg_tensor scores = tg_empty(TG_F32, TG_SHAPE(SAMPLES, CLASSES));
    tg_op op = tg_then(tg_gemm(scores, inputs, hidden), tg_argmax(labels, scores));
    tg_keep(op); // it holds on to the tensors that it uses
    tg_release(scope);
    return op;
}

static tg_graph capture_gradient(const struct model *model, tg_tensor inputs, tg_tensor labels)
{
    tg_tensor logits = tg_empty(TG_F32, TG_SHAPE(BATCH, CLASSES));
    tg_tensor share = tg_full(TG_F32, TG_SHAPE(1), 1.0 / BATCH);
    return tg_capture(TG_CHAIN(
        tg_label(tg_gemm(logits, inputs, model->weights), "forward"),
        tg_label(tg_cross_entropy_backward(logits, model->losses, share, logits, labels, 0),
                 "loss"),
        tg_label(tg_gemm(model->gradient, tg_permute(inputs, TG_SHAPE(1, 0)), logits),
                 "backward")));
}

static tg_status train(float *first_loss, float *last_loss)
{
    tg_shape shape = TG_SHAPE(FEATURES, CLASSES);
    struct model model = {tg_zeros(TG_F32, shape), tg_zeros(TG_F32, shape), tg_zeros(TG_F32, shape),
                          tg_empty(TG_F32, shape), tg_empty(TG_F32, TG_SHAPE(BATCH))};
    tg_tensor inputs = tg_normal(TG_F32, TG_SHAPE(SAMPLES, FEATURES), 0, 1, 1);
    tg_tensor labels = tg_empty(TG_I32, TG_SHAPE(SAMPLES));
    tg_tensor x = tg_slice(inputs, 0, 0, BATCH), y = tg_slice(labels, 0, 0, BATCH);
    tg_graph gradient = capture_gradient(&model, x, y);
    tg_adamw_options options = {
        .learning_rate = 0.05, .beta1 = 0.9, .beta2 = 0.99, .epsilon = 1e-8};
    tg_status status = tg_submit(make_labels(labels, inputs));

    while (status == TG_OK && options.step < EPOCHS * SAMPLES / BATCH) {
        int64_t start = options.step++ * BATCH % SAMPLES;
        tg_binding batch[] = {{.from = x, .to = tg_slice(inputs, 0, start, start + BATCH)},
                              {.from = y, .to = tg_slice(labels, 0, start, start + BATCH)}};
        status = tg_rebind(gradient, batch, 2);
        if (status != TG_OK)
            break;
        x = batch[0].to;
        y = batch[1].to;

        float losses[BATCH] = {0};
        double seconds = 0;
        status = tg_time(
            TG_CHAIN(tg_replay(gradient),
                     tg_adamw(model.weights, model.means, model.squares, model.gradient, &options),
                     tg_read(model.losses, losses, sizeof losses)),
            &seconds);
        *last_loss = 0;
        for (int i = 0; i < BATCH; i++)
            *last_loss += losses[i] / BATCH;
        if (options.step == 1)
            *first_loss = *last_loss;
        if (status == TG_OK && start == 0)
            printf("step %2d: loss %.3f, in %.0f us\n", (int)options.step, *last_loss,
                   1e6 * seconds);
    }
    return status;
}

int main(void)
{
    float first_loss = 0, last_loss = 0;
    tg_scope scope = tg_scope_begin();
    tg_status status = train(&first_loss, &last_loss);
    tg_release(scope);
    if (status != TG_OK)
        fprintf(stderr, "%s\n", tg_error());
    return status == TG_OK && last_loss < first_loss / 3 ? 0 : 1;
}
