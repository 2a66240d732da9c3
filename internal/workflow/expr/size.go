package expr

// valueBytes is the memory that a value takes, apart from its text.
const valueBytes = 48

// Size estimates the bytes of memory that v would take if it shared nothing with other values.
func (v Value) Size() int { return v.Count()*valueBytes + v.textSize() }

// Count returns how many values v is made of, with itself and the keys of objects.
func (v Value) Count() int {
	count := 1
	for _, child := range children(v) {
		count += child.Count()
	}
	return count + v.object.Len()
}

func (v Value) textSize() int {
	size := len(v.text)
	for _, child := range children(v) {
		size += child.textSize()
	}
	if v.object != nil {
		for _, key := range v.object.keys {
			size += len(key)
		}
	}
	return size
}
