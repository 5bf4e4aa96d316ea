mod late_capture;
mod on_gpu;
mod refusals;
