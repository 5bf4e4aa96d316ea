#include "particles.h"

__device__ void accelerate(Particle& particle, const World& world) {
    particle.velocity[0] += world.gravity.x * world.time_step;
    particle.velocity[1] += world.gravity.y * world.time_step;
}
