#pragma once
typedef unsigned int GLenum;
typedef unsigned int GLuint;
#define GL_VERSION 0x1F02
