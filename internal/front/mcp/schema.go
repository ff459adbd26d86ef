package mcp

import "github.com/google/jsonschema-go/jsonschema"

// schemaOf returns the schema that the SDK would infer for T, except that "type" is never a list. Some clients refuse
// such a list.
func schemaOf[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err) // the types are ours
	}
	splitTypes(schema)
	return schema
}

func splitTypes(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	for _, property := range s.Properties {
		splitTypes(property)
	}
	splitTypes(s.Items)
	splitTypes(s.AdditionalProperties)
	if len(s.Types) != 2 || s.Types[0] != "null" {
		return
	}
	value := *s
	value.Type = s.Types[1]
	value.Types = nil
	value.Description = ""
	*s = jsonschema.Schema{Description: s.Description, AnyOf: []*jsonschema.Schema{&value, {Type: "null"}}}
}
