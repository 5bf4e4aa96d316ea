#include "particles.h"

__global__ void step(World world, Particle* particles, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i >= n) return;
    Particle& particle = particles[i];
    accelerate(particle, world);
    for (int axis = 0; axis < 2; axis++) {
        particle.position[axis] += particle.velocity[axis] * world.time_step;
    }
    if (world.floor == Floor::Bouncy && particle.position[1] < 0) {
        particle.position[1] *= -1;
        particle.velocity[1] *= -1;
    }
}
