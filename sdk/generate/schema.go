//go:build linux

package main

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/ws/ws/internal/front/serve"
)

// document is the schema: a JSON Schema whose $defs are the protocol's types, with lists of the messages.
type document struct {
	Dialect       string             `json:"$schema"`
	Protocol      int                `json:"protocol"`
	Revision      int                `json:"revision"`
	Methods       []message          `json:"methods"`
	Notifications []message          `json:"notifications"`
	ErrorData     *schema            `json:"errorData"`
	Defs          map[string]*schema `json:"$defs"`

	order   []string                // the names in Defs, each after those that it refers to
	goTypes map[string]reflect.Type // what each name was made from
}

type message struct {
	Name    string  `json:"name"`
	Summary string  `json:"summary"`
	Params  *schema `json:"params"`
	Result  *schema `json:"result,omitempty"`
}

// schema is the part of JSON Schema that the protocol needs.
type schema struct {
	Ref        string             `json:"$ref,omitempty"`
	AnyOf      []*schema          `json:"anyOf,omitempty"`
	Type       string             `json:"type,omitempty"`
	Encoding   string             `json:"contentEncoding,omitempty"`
	Items      *schema            `json:"items,omitempty"`
	Properties map[string]*schema `json:"properties,omitempty"`
	Required   []string           `json:"required,omitempty"`
	Values     *schema            `json:"additionalProperties,omitempty"`
}

const refPrefix = "#/$defs/"

func describe() *document {
	d := &document{
		Dialect:  "https://json-schema.org/draft/2020-12/schema",
		Protocol: serve.Protocol,
		Revision: serve.Revision,
		Defs:     map[string]*schema{},
		goTypes:  map[string]reflect.Type{},
	}
	for _, m := range serve.Methods() {
		d.Methods = append(d.Methods, message{m.Name, m.Summary, d.of(m.Params), d.of(m.Result)})
	}
	for _, m := range serve.Notifications() {
		d.Notifications = append(d.Notifications, message{m.Name, m.Summary, d.of(m.Params), nil})
	}
	d.ErrorData = d.of(reflect.TypeFor[serve.Failure]())
	return d
}

// of returns the schema of a Go type, as package json encodes it.
func (d *document) of(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[serve.Bytes]():
		return d.define(t, func() *schema {
			encoded := &schema{Type: "object", Required: []string{"base64"}}
			encoded.Properties = map[string]*schema{"base64": d.of(reflect.TypeFor[[]byte]())}
			return &schema{AnyOf: []*schema{{Type: "string"}, encoded}}
		})
	case reflect.TypeFor[serve.Sandbox]():
		return d.define(t, func() *schema { return d.object(serve.SandboxForm()) })
	case reflect.TypeFor[serve.CallID]():
		return &schema{AnyOf: []*schema{{Type: "integer"}, {Type: "string"}}}
	case reflect.TypeFor[[]byte]():
		return &schema{Type: "string", Encoding: "base64"}
	case reflect.TypeFor[time.Time]():
		return &schema{Type: "string"}
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return &schema{AnyOf: []*schema{d.of(t.Elem()), {Type: "null"}}}
	case t.Implements(reflect.TypeFor[json.Marshaler]()):
		panic(fmt.Sprint(t, " has its own JSON, so it needs a case here"))
	case t.Kind() == reflect.String || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &schema{Type: "string"}
	case t.Kind() == reflect.Struct:
		return d.define(t, func() *schema { return d.object(t) })
	case t.Kind() == reflect.Slice:
		return &schema{Type: "array", Items: d.of(t.Elem())}
	case t.Kind() == reflect.Map:
		return &schema{Type: "object", Values: d.of(t.Elem())}
	case t.Kind() == reflect.Bool:
		return &schema{Type: "boolean"}
	case zero.CanInt() || zero.CanUint():
		return &schema{Type: "integer"}
	case zero.CanFloat():
		return &schema{Type: "number"}
	}
	panic(fmt.Sprint(t, " has no schema"))
}

// define adds a named type to the definitions if it is new, and returns a reference to it.
func (d *document) define(t reflect.Type, build func() *schema) *schema {
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	if known := d.goTypes[name]; known == nil {
		d.goTypes[name] = t
		d.Defs[name] = build()
		d.order = append(d.order, name)
	} else if known != t {
		panic(fmt.Sprint(known, " and ", t, " have the same name"))
	}
	return &schema{Ref: refPrefix + name}
}

func (d *document) object(t reflect.Type) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || !field.IsExported() || name == "-" {
			continue
		}
		if name == "" {
			panic(fmt.Sprint(t, ".", field.Name, " has no name in JSON"))
		}
		s.Properties[name] = d.of(field.Type)
		if !strings.HasPrefix(options, "omit") {
			s.Required = append(s.Required, name)
		}
	}
	return s
}
