package native

import (
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"slices"
)

var errProtocol = errors.New("the sandbox was started by another version of ws")

// marshal appends a message to b: the protocol, the tag of the message's type, and then its fields in order, as varints
// and bytes. encoding/gob must first get to know each type on each side, which every run would pay for; see
// docs/performance.md. JSON would spoil names that aren't UTF-8.
func marshal(b []byte, message any) []byte {
	v := reflect.ValueOf(message)
	tag := slices.IndexFunc(messageTypes, func(known any) bool { return reflect.TypeOf(known) == v.Type() })
	if tag < 0 {
		panic(v.Type().String() + " is not in messageTypes")
	}
	return encode(append(b, protocol, byte(tag)), v)
}

// unmarshal returns the message in b, or nil if another version of ws has sent it.
func unmarshal(b []byte) any {
	if len(b) < 2 || b[0] != protocol || int(b[1]) >= len(messageTypes) {
		return nil
	}
	v := reflect.New(reflect.TypeOf(messageTypes[b[1]])).Elem()
	decode(b[2:], v)
	return v.Interface()
}

func encode(b []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			b = encode(b, v.Field(i))
		}
	case reflect.Slice:
		b = binary.AppendVarint(b, int64(v.Len()))
		for i := range v.Len() {
			b = encode(b, v.Index(i))
		}
	case reflect.String:
		b = append(binary.AppendVarint(b, int64(v.Len())), v.String()...)
	case reflect.Bool, reflect.Pointer:
		if v.IsZero() {
			return binary.AppendVarint(b, 0)
		}
		b = binary.AppendVarint(b, 1)
		if v.Kind() == reflect.Pointer {
			b = encode(b, v.Elem())
		}
	case reflect.Float64:
		b = binary.AppendVarint(b, int64(math.Float64bits(v.Float())))
	default:
		b = binary.AppendVarint(b, v.Int())
	}
	return b
}

// decode fills v from the front of b, and returns the rest. Only ws can reach the socket, so b is trusted.
func decode(b []byte, v reflect.Value) []byte {
	if v.Kind() == reflect.Struct {
		for i := range v.NumField() {
			b = decode(b, v.Field(i))
		}
		return b
	}
	n, size := binary.Varint(b)
	switch b = b[size:]; v.Kind() {
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), int(n), int(n)))
		for i := range v.Len() {
			b = decode(b, v.Index(i))
		}
	case reflect.String:
		v.SetString(string(b[:n]))
		b = b[n:]
	case reflect.Bool:
		v.SetBool(n != 0)
	case reflect.Pointer:
		if n != 0 {
			v.Set(reflect.New(v.Type().Elem()))
			b = decode(b, v.Elem())
		}
	case reflect.Float64:
		v.SetFloat(math.Float64frombits(uint64(n)))
	default:
		v.SetInt(n)
	}
	return b
}
