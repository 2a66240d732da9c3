package expr

// The memory that a value or a key takes apart from its text, and what an array or an object adds to that.
const (
	valueBytes      = 48
	collectionBytes = 80
)

// Size estimates the bytes of memory that v would take if it shared nothing with other values.
func (v Value) Size() int {
	size := valueBytes + len(v.text)
	if v.array != nil || v.object != nil {
		size += collectionBytes
	}
	for _, child := range children(v) {
		size += child.Size()
	}
	if v.object != nil {
		for _, key := range v.object.keys {
			size += valueBytes + len(key)
		}
	}
	return size
}

// Count returns how many values v is made of, with itself and the keys of objects.
func (v Value) Count() int {
	count := 1 + v.object.Len()
	for _, child := range children(v) {
		count += child.Count()
	}
	return count
}
