package review

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"

	"github.com/ws/ws/overlay"
)

// searchable is Version.Text that also reads UTF-16, which git takes for binary.
func searchable(v overlay.Version) (content string, isText bool, _ error) {
	data, isText, err := v.Text()
	if isText {
		return string(data), true, nil
	}
	order := utf16Order(data)
	if err != nil || order == nil {
		return "", false, err
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units)), true, nil
}

// utf16Order tells UTF-16 by its mark, or by starting mostly in ASCII. It is nil for anything else.
func utf16Order(data []byte) binary.ByteOrder {
	const sample = 4000 // bytes
	data = data[:min(len(data), sample)&^1]
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		ascii := 0
		for at := 0; at < len(data); at += 2 {
			if unit := order.Uint16(data[at:]); unit >= '\t' && unit <= '~' {
				ascii++
			}
		}
		if 4*ascii > len(data) || bytes.HasPrefix(data, mark(order)) {
			return order
		}
	}
	return nil
}

func mark(order binary.ByteOrder) []byte {
	encoded := make([]byte, 2)
	order.PutUint16(encoded, 0xfeff)
	return encoded
}
