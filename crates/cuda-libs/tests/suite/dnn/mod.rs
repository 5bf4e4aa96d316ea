mod on_gpu;
mod refusals;
