#pragma once

struct Particle {
    float position[2];
    float velocity[2];
};

enum class Floor : unsigned char { Absent, Bouncy };

struct World {
    Floor floor;
    double time_step;
    float2 gravity;
};

__device__ void accelerate(Particle& particle, const World& world);
