package serve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

// Sandbox is workspace.Sandbox in JSON. Its form is derived from that type, so a new setting needs no code here.
type Sandbox struct{ given workspace.Sandbox }

// environment gives each variable's value, or null to pass on the server's own.
type environment map[string]*Bytes

// seconds is a length of time. A negative one means no limit.
type seconds float64

// SandboxForm returns a struct type that has each field of workspace.Sandbox, with the name and type that it has in
// JSON.
func SandboxForm() reflect.Type { return sandboxForm() }

var sandboxForm = sync.OnceValue(func() reflect.Type {
	wordStart := regexp.MustCompile(`([a-z])([A-Z])`)
	var fields []reflect.StructField
	for field := range reflect.TypeFor[workspace.Sandbox]().Fields() {
		form := field.Type
		switch {
		case field.Name == "Env":
			form = reflect.TypeFor[environment]()
		case form == reflect.TypeFor[time.Duration]():
			form = reflect.TypeFor[*seconds]()
		case form == reflect.TypeFor[string]():
			form = reflect.TypeFor[Bytes]()
		case form == reflect.TypeFor[[]string]():
			form = reflect.TypeFor[[]Bytes]()
		}
		name := strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_$2"))
		tag := reflect.StructTag(`json:"` + name + `,omitempty"`)
		fields = append(fields, reflect.StructField{Name: field.Name, Type: form, Tag: tag})
	}
	return reflect.StructOf(fields)
})

// UnmarshalJSON implements json.Unmarshaler.
func (s *Sandbox) UnmarshalJSON(data []byte) error {
	form := reflect.New(SandboxForm())
	if err := decodeStrictly(data, form.Interface()); err != nil {
		return err
	}
	for field, value := range form.Elem().Fields() {
		setting, err := settingOf(value.Interface())
		if err != nil {
			return err
		}
		reflect.ValueOf(&s.given).Elem().FieldByName(field.Name).Set(reflect.ValueOf(setting))
	}
	return nil
}

// settingOf converts a field of SandboxForm to the type that workspace.Sandbox has for it.
func settingOf(value any) (any, error) {
	switch value := value.(type) {
	case Bytes:
		return string(value), nil
	case []Bytes:
		return words(value), nil
	case environment:
		return value.list()
	case *seconds:
		return value.duration()
	}
	return value, nil
}

// settings returns what the client has asked for. Only the client, and no configuration file, can choose a profile that
// is looser than agent.
func (s Sandbox) settings() workspace.Sandbox {
	s.given.AtLeast = cmp.Or(s.given.AtLeast, "agent")
	return s.given
}

func (e environment) list() (list []string, _ error) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		if name == "" || strings.ContainsAny(name, "=\x00\uFFFD") {
			return nil, fmt.Errorf("%q is no name for a variable", name)
		}
		if value := e[name]; value != nil {
			name += "=" + string(*value)
		}
		list = append(list, name)
	}
	return list, nil
}

func (s *seconds) duration() (time.Duration, error) {
	if s == nil {
		return 0, nil
	}
	nanoseconds := math.Ceil(float64(*s) * float64(time.Second))
	switch {
	case *s == 0:
		return 0, errors.New("a time limit of 0 leaves no time; for no limit, give -1")
	case *s < 0 || nanoseconds >= math.MaxInt64:
		return -1, nil
	}
	return time.Duration(nanoseconds), nil
}

// words converts a list to strings. An empty list gives nil, which package workspace takes for "not set".
func words(list []Bytes) []string {
	if len(list) == 0 {
		return nil
	}
	return text.Convert[string](list)
}
