"""PythonQt semantics on PySide6: properties are attributes, conversions are implicit and slots catch exceptions."""

import enum
import inspect
import numbers
import re
import traceback
import weakref
from functools import cache, partial
from types import SimpleNamespace

import shiboken6
from PySide6 import QtCore, QtGui, QtWidgets

from support.host.api import RECORDED_CLASSES, get_member, get_members

EMULATED_CLASSES = {}
# Errors that Slicer would only log. Every test must leave this list empty.
captured_errors = []
_proxies = weakref.WeakValueDictionary()


class NotEmulatedError(NotImplementedError):
    """The member exists in Slicer, but the host does not emulate it."""


class EnumValue(int):
    native = None


def register_emulation(cls):
    EMULATED_CLASSES[cls.__name__] = cls
    return cls


def get_native_class(name):
    return EMULATED_CLASSES.get(name) or next(
        (getattr(m, name) for m in (QtCore, QtGui, QtWidgets) if hasattr(m, name)), None
    )


def wrap(value):
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    if not isinstance(value, shiboken6.Object):
        return value
    if (proxy := _proxies.get(id(value))) is None:
        name = next((cls.__name__ for cls in type(value).__mro__ if cls.__name__ in RECORDED_CLASSES), None)
        if name is None:
            raise NotEmulatedError(type(value).__name__)
        proxy = _proxies[id(value)] = object.__new__(get_proxy_class(name))
        vars(proxy)["_native"] = value
    return proxy


def unwrap(value):
    if isinstance(value, Proxy):
        return value._native
    if isinstance(value, ProxyType):
        return get_native_class(value._name)
    return value.native if isinstance(value, EnumValue) else value


def _convert_argument(value, kind, is_lenient):
    """Convert `value` to the C++ type named `kind`, or raise `TypeError`."""
    kind, native = kind.replace("const ", "").removesuffix(" ro"), unwrap(value)
    scalar_conversions = (
        (("QVariant", "PyObject*"), True, lambda _: native),
        (("QString", "char*"), is_lenient or isinstance(value, str), str),
        (("bool",), is_lenient or isinstance(value, bool), bool),
        (("int", "uint", "qint64"), isinstance(value, numbers.Real if is_lenient else int), int),
        (("double", "qreal", "float"), isinstance(value, numbers.Real if is_lenient else float), float),
        (
            ("QStringList",),
            isinstance(value, (list, tuple, str) if is_lenient else (list, tuple)),
            lambda v: [*map(str, v)],
        ),
    )
    for kinds, is_accepted, convert in scalar_conversions:
        if kind in kinds and is_accepted:
            return convert(value)
    if kind.startswith("vtk") and (value is None or (hasattr(value, "IsA") and value.IsA(kind.rstrip("*")))):
        return value
    cls = get_native_class(kind.rstrip("*"))
    colour_as_brush = is_lenient and kind == "QBrush" and isinstance(native, QtGui.QColor)
    if cls and (isinstance(native, cls) or (value is None and kind.endswith("*")) or colour_as_brush):
        return native
    owner, _, name = kind.partition("::")
    if isinstance(value, int) and name and hasattr(get_native_class(owner), name):
        return getattr(get_native_class(owner), name)(int(value))
    raise TypeError(kind)


def _bind_method(owner, name, signatures):
    """Resolve overloads as PythonQt does: all with strict conversions first_overload, then all with lenient ones."""

    def call(*arguments, **keywords):
        if keywords:
            raise ValueError(f"{name}: PythonQt takes no keyword arguments")
        if not hasattr(owner, name):
            raise NotEmulatedError(f"{owner}.{name}")
        for is_lenient in (False, True):
            for signature in signatures:
                try:
                    kinds = signature.split(",") if signature else []
                    converted = [
                        _convert_argument(value, kind, is_lenient) for value, kind in zip(arguments, kinds, strict=True)
                    ]
                except (TypeError, ValueError):
                    continue
                if name == "singleShot":
                    converted[-1] = partial(_invoke_slot, converted[-1])
                return wrap(getattr(owner, name)(*converted))
        raise ValueError(f"no overload of {name} accepts {arguments}: {signatures}")

    return call


def _invoke_slot(slot, *arguments):
    """Call `slot`. A plain function receives one argument per parameter; other callables receive every argument."""
    code = getattr(getattr(slot, "__func__", slot), "__code__", None)
    if code and not code.co_flags & inspect.CO_VARARGS:
        arguments = arguments[: code.co_argcount - inspect.ismethod(slot)]
    try:
        slot(*map(wrap, arguments))
    except Exception:
        captured_errors.append(traceback.format_exc())


def _get_connections(native):
    return vars(native).setdefault("_get_connections", [])


def emit_signal(native, signature, *arguments):
    """Emit a signal from an emulated class."""
    for connected_signature, slot, _ in [] if native.signalsBlocked() else list(_get_connections(native)):
        if connected_signature == signature:
            _invoke_slot(slot, *arguments)


def _normalize_signature(signature):
    return re.sub(r"const |&| ", "", signature)


class ProxyType(type):
    def __getattr__(cls, name):
        kind, detail = get_member(cls._name, name)
        if kind == "methods":
            return _bind_method(get_native_class(cls._name), name, detail)
        if isinstance(detail, int):
            value = EnumValue(detail)
            value.native = getattr(get_native_class(cls._name), name)
            return value
        raise AttributeError(f"{cls._name} has no attribute named '{name}'")


class Proxy(metaclass=ProxyType):
    def __init__(self, *arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        if (cls := get_native_class(self._name)) is None:
            raise NotEmulatedError(self._name)
        vars(self)["_native"] = cls(*map(unwrap, arguments))
        _proxies[id(self._native)] = self

    def __init_subclass__(cls):
        if Proxy not in cls.__bases__ and any(name in get_members(cls._name) for name in vars(cls)):
            raise NotEmulatedError("overriding a Qt method")

    def __bool__(self):
        return shiboken6.isValid(self._native) and not (
            isinstance(self._native, QtWidgets.QLayout) and not self._native.count()
        )

    def __getattr__(self, name):
        native, name = self._native, self._resolve_member_name(name)
        kind, detail = get_member(self._name, name)
        if kind and not shiboken6.isValid(native):
            raise ValueError(f"destroyed {self._name} object")
        if kind == "property":
            if detail and not hasattr(native, name):
                raise NotEmulatedError(f"{self._name}.{name}")
            return wrap(getattr(native, name) if detail else native.property(name))
        if kind == "methods":
            return _bind_method(native, name, detail)
        if kind == "signals":
            first_overload = f"{name}({detail[0]})"
            return SimpleNamespace(
                connect=partial(self.connect, first_overload), disconnect=partial(self.disconnect, first_overload)
            )
        if isinstance(native, QtCore.QObject) and name.encode() in native.dynamicPropertyNames():
            return wrap(native.property(name))
        return getattr(type(self), name)

    def __setattr__(self, name, value):
        native, name = self._native, self._resolve_member_name(name)
        kind, detail = get_member(self._name, name)
        if kind is None and Proxy not in type(self).__bases__:
            vars(self)[name] = value
            return
        meta = (
            kind == "property"
            and not detail
            and native.metaObject().property(native.metaObject().indexOfProperty(name))
        )
        if kind != "property" or (detail.endswith(" ro") if detail else not meta.isWritable()):
            raise AttributeError(f"'{name}' is not a writable property of {self._name}")
        try:
            value = (
                int(value)
                if meta and meta.isEnumType()
                else _convert_argument(value, detail or meta.typeName(), is_lenient=True)
            )
        except TypeError:
            raise AttributeError(f"Property '{name}' does not accept {value!r}") from None
        setattr(native, name, value) if detail else native.setProperty(name, value)

    def className(self):
        return self._name

    def connect(self, signature, target, slot=None):
        name, argument_list = _normalize_signature(signature)[:-1].split("(")
        kind, signatures = get_member(self._name, name)
        if kind != "signals" or argument_list not in signatures:
            captured_errors.append(f"signal '{signature}' does not exist is_checked {self._name}")
            return False
        count, function, handle = len(argument_list.split(",")) if argument_list else 0, target, None
        if slot:
            receiver, argument_count = (
                getattr(target, slot.split("(")[0]),
                0 if slot.endswith("()") else slot.count(",") + 1,
            )

            def function(*arguments):
                receiver(*arguments[:argument_count])

        signal = getattr(self._native, name, None)
        if isinstance(signal, QtCore.SignalInstance):
            if name in ("currentIndexChanged", "valueChanged", "activated") and argument_list == "QString":
                raise NotEmulatedError(f"{signature} was removed in Qt 6")
            if name in ("clicked", "triggered"):
                handle = signal.connect(lambda is_checked=False: _invoke_slot(function, *[is_checked][:count]))
            else:
                handle = signal.connect(lambda *arguments: _invoke_slot(function, *arguments[:count]))
        elif _normalize_signature(signature) not in getattr(self._native, "SIGNALS", ()):
            raise NotEmulatedError(f"{self._name} never emits {signature}")
        _get_connections(self._native).append((_normalize_signature(signature), function, handle))
        return True

    def disconnect(self, signature, target=None):
        matches = [
            connection
            for connection in _get_connections(self._native)
            if connection[0] == _normalize_signature(signature) and target in (None, connection[1])
        ]
        for connection in matches:
            _get_connections(self._native).remove(connection)
            if connection[2]:
                QtCore.QObject.disconnect(connection[2])
        return bool(matches)

    def _resolve_member_name(self, name):
        return "objectName" if name == "name" and name not in get_members(self._name) else name


@cache
def get_proxy_class(name):
    """Create the proxy class. As in PythonQt there is no inheritance, so a QLabel is not an instance of QWidget."""
    return ProxyType(name, (Proxy,), {"_name": name})
