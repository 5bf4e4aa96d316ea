// What the probes use. NVRTC has no <type_traits>. The names keep clear of the user's macros.
namespace __cuda_build {

// Stands for the type of a member that is private.
struct __Unknown;

template<int __I, class __First, class... __Rest> struct __Nth : __Nth<__I - 1, __Rest...> {};
template<class __First, class... __Rest> struct __Nth<0, __First, __Rest...> { typedef __First __type; };

// These two are only named inside `decltype`.
template<int __I, class... __A> __device__ typename __Nth<__I, __A...>::__type& __parameter(void (*)(__A...));
template<class __T> __device__ __T* __bare(const volatile __T&);

template<class __T, bool = __is_enum(__T)> struct __Sign { static const int __length = 1; };
template<class __T> struct __Sign<__T, true> {
    static const int __length = (__underlying_type(__T))(-1) < 0 ? 2 : 1;
};

// The debug information gives each fact as the length of an array. A type that is only declared has none.
template<class __T, class = char> struct __Facts {
    __device__ const void* __next() { return 0; }
};
template<class __T> struct __Facts<__T, decltype(char(sizeof(__T)))> {
    __T* __type;
    char __alignment[alignof(__T)];
    char __sign[__Sign<__T>::__length];
    // The arithmetic makes the compiler describe the type's fields.
    __device__ const void* __next() { return __type + 1; }
};

// The mangled name of an instance has the type's whole name.
template<class __T> __device__ const void* __describe(__Facts<__T> __facts) { return __facts.__next(); }

template<class> struct __Pointee;
template<class __T> struct __Pointee<__T*> { typedef __T __type; };

}
