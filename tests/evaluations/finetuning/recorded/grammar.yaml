{result: 900aba7e833b, version: 1}
