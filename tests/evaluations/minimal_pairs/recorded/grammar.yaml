{result: 727b472fd222, version: 1}
